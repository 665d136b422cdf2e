#pragma once

#include <algorithm>

#include "core/base/time.hpp"

namespace vpn {

/// Lets something happen `burst` times at once, and on average once each `interval`.
class Throttle {
public:
    explicit Throttle(Duration interval = 1s, int burst = 1) : interval_{interval}, slack_{interval * (burst - 1)} {}

    /// Counts it as having happened, if it may.
    [[nodiscard]] bool allows(Instant now) {
        if (now + slack_ < paid_until_) return false;
        paid_until_ = std::max(paid_until_, now) + interval_;
        return true;
    }
    /// Takes back one that was counted.
    void refund() { paid_until_ -= interval_; }

private:
    Duration interval_;
    Duration slack_;
    Instant paid_until_{};
};

}  // namespace vpn
