#pragma once

#include <cstdint>

#include "core/base/time.hpp"

namespace vpn {

/// Bytes of tunnel packets a second. "In" is from the network.
struct Rates {
    std::uint64_t in = 0;
    std::uint64_t out = 0;
};

/// How fast a counter has grown over the last second or two. It needs no timer: the traffic itself leaves the marks.
class RateMeter {
public:
    /// Call it before the counter grows.
    void note(std::uint64_t count, Instant now) {
        if (now < newer_.at + 1s) return;
        older_ = now < newer_.at + 2s ? newer_ : Mark{now - 1s, count};
        newer_ = {now, count};
    }

    [[nodiscard]] std::uint64_t per_second(std::uint64_t count, Instant now) const {
        if (now >= newer_.at + 3s) return 0;
        const Mark& from = now < newer_.at + 1s ? older_ : newer_;
        return static_cast<std::uint64_t>(static_cast<double>(count - from.count) / in_seconds(now - from.at));
    }

private:
    struct Mark {
        Instant at{};
        std::uint64_t count = 0;
    };
    Mark older_{Instant{-1s}};  ///< always at least a second old
    Mark newer_;
};

}  // namespace vpn
