#include "platform/clock.hpp"

#include <poll.h>

#include <algorithm>
#include <array>
#include <ctime>

namespace vpn::platform {
namespace {

Duration read_clock(clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return Seconds{time.tv_sec} + Duration{time.tv_nsec / 1000};
}

}  // namespace

Instant now() {
    return Instant{read_clock(CLOCK_BOOTTIME)};
}

UnixTime unix_now() {
    return whole_seconds(read_clock(CLOCK_REALTIME));
}

UnixTime to_unix_time(Instant instant) {
    return whole_seconds(read_clock(CLOCK_REALTIME) - (now() - instant));
}

std::string local_time(UnixTime time) {
    const std::time_t seconds = time;
    std::tm parts{};
    ::localtime_r(&seconds, &parts);
    std::array<char, 32> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%F %T", &parts)};
}

int poll_timeout(Instant deadline) {
    if (deadline == never) return -1;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - now()).count();
    return static_cast<int>(std::clamp<std::int64_t>(left, 0, INT32_MAX));
}

bool sleep_unless_readable(Duration length, int fd) {
    const timespec timeout{.tv_sec = static_cast<time_t>(whole_seconds(length)),
                           .tv_nsec = static_cast<long>(std::chrono::nanoseconds{length % 1s}.count())};
    pollfd wanted{fd, POLLIN, 0};
    return ::ppoll(&wanted, 1, &timeout, nullptr) == 1;
}

}  // namespace vpn::platform
