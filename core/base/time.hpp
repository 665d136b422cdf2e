#pragma once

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

/// The deadline of a timer that a period of zero switches off.
inline Instant deadline_after(Instant start, Duration period) {
    return period > Duration::zero() ? start + period : never;
}

}  // namespace vpn
