#pragma once

#include <array>
#include <atomic>

namespace vpn::platform {

/// Tells the first time that each errno is met, so that a fault which hits every packet costs one log line.
class FirstFailure {
public:
    bool operator()(int error) {
        return !seen_[static_cast<std::size_t>(error) % seen_.size()].exchange(true, std::memory_order_relaxed);
    }

private:
    std::array<std::atomic<bool>, 256> seen_{};
};

}  // namespace vpn::platform
