#include "app/ops/log_output.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <syslog.h>

#include <climits>

#include "app/ops/unix_socket.hpp"
#include "core/base/format.hpp"
#include "platform/clock.hpp"

namespace vpn::app {
namespace {

/// With its prefixes a line stays under PIPE_BUF, so that it is written whole or not at all.
constexpr std::size_t longest_log_text = PIPE_BUF - 256;
constexpr int log_reader_patience_ms = 250;

std::string_view log_prefix(log::Level level) {
    if (level == log::Level::error) return "error: ";
    return level == log::Level::warning ? "warning: " : "";
}

int syslog_severity(log::Level level) {
    switch (level) {
        case log::Level::error: return LOG_ERR;
        case log::Level::warning: return LOG_WARNING;
        case log::Level::info: return LOG_NOTICE;
        case log::Level::detail: return LOG_INFO;
        case log::Level::debug: break;
    }
    return LOG_DEBUG;
}

}  // namespace

LogOutput LogOutput::streams(int ordinary, int urgent) {
    LogOutput output;
    output.ordinary_ = ordinary;
    output.urgent_ = urgent;
    return output;
}

LogOutput LogOutput::file(platform::Fd file) {
    LogOutput output = streams(file.get(), file.get());
    output.owned_ = std::move(file);
    return output;
}

LogOutput LogOutput::syslog(platform::Fd socket, std::string name) {
    LogOutput output = file(std::move(socket));
    output.syslog_name_ = std::move(name);
    return output;
}

void LogOutput::write(log::Level level, std::string_view text) {
    if (lost_ > 0 && put(log::Level::warning, fmt::format("{} log lines were lost: the disk was full, or nothing "
                                                          "was reading them",
                                                          lost_))) {
        lost_ = 0;
    }
    if (lost_ > 0 || !put(level, text.substr(0, longest_log_text))) ++lost_;
}

bool LogOutput::put(log::Level level, std::string_view text) {
    if (!syslog_name_.empty()) return put_to_syslog(level, text);
    return put_to_stream(
        level <= log::Level::warning ? urgent_ : ordinary_,
        fmt::format("{}{}{}{}\n", mid_line_ ? "\n" : "",
                    timestamps ? platform::local_time(platform::unix_now()) + ' ' : "", log_prefix(level), text));
}

bool LogOutput::put_to_stream(int fd, std::string_view line) {
    if (!has_room(fd)) return false;
    const ssize_t count = platform::uninterrupted([&] { return ::write(fd, line.data(), line.size()); });
    if (count > 0) mid_line_ = line[count - 1] != '\n';
    return count == static_cast<ssize_t>(line.size());
}

bool LogOutput::put_to_syslog(log::Level level, std::string_view text) {
    const std::string message =
        fmt::format("<{}>{}[{}]: {}", LOG_DAEMON | syslog_severity(level), syslog_name_, ::getpid(), text);
    const auto send = [&] {
        return has_room(urgent_) && ::send(urgent_, message.data(), message.size(), MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
    };
    // The log service may have started, or restarted, since the last line.
    return send() || (connect_to_syslog(urgent_) && send());
}

/// Gives a slow reader a moment, but only once for each time that it stalls.
bool LogOutput::has_room(int fd) const {
    pollfd room{fd, POLLOUT};
    return platform::uninterrupted([&] { return ::poll(&room, 1, lost_ > 0 ? 0 : log_reader_patience_ms); }) == 1;
}

bool connect_to_syslog(int socket) {
    return connect_unix(socket, "/dev/log");
}

}  // namespace vpn::app
