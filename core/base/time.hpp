#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace vpn {

using namespace std::chrono_literals;

using Duration = std::chrono::microseconds;
using Seconds = std::chrono::seconds;

/// Time since boot, suspend included. It has no now(): protocol code is told the time.
struct BootClock {
    using duration = Duration;
};
using Instant = std::chrono::time_point<BootClock>;

/// The deadline of a timer that is not running.
inline constexpr Instant never = Instant::max();

/// Seconds since 1970, for certificates, wire timestamps and display only: it can step.
using UnixTime = std::int64_t;

inline std::int64_t whole_seconds(Duration duration) {
    return std::chrono::duration_cast<Seconds>(duration).count();
}

inline double in_seconds(Duration duration) {
    return std::chrono::duration<double>{duration}.count();
}

/// The deadline of a timer that a period of zero switches off.
inline Instant deadline_after(Instant start, Duration period) {
    return period > Duration::zero() ? start + period : never;
}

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
