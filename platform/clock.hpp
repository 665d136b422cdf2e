#pragma once

#include <string>

#include "core/base/time.hpp"

namespace vpn::platform {

/// CLOCK_BOOTTIME, so that keys and peers age during suspend.
Instant now();
UnixTime unix_now();
/// What the wall clock, as it is set now, would have read at that instant.
UnixTime to_unix_time(Instant instant);
/// In the local time zone, as in "2025-01-31 09:00:00".
std::string local_time(UnixTime time);
/// The milliseconds left, as poll() takes them.
int poll_timeout(Instant deadline);
/// Returns true if it was cut short because `fd` can be read. A negative one never can.
bool sleep_unless_readable(Duration length, int fd);

}  // namespace vpn::platform
