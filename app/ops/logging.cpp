#include "app/ops/logging.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <syslog.h>

#include <climits>
#include <csignal>
#include <ctime>
#include <mutex>

#include "app/ops/unix_socket.hpp"
#include "core/config/config.hpp"
#include "core/status/log_filter.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

/// With its prefixes a line stays under PIPE_BUF, so that it is written whole or not at all.
constexpr std::size_t longest_log_text = PIPE_BUF - 256;
constexpr int log_reader_patience_ms = 250;
constexpr std::string_view syslog_socket = "/dev/log";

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

struct ProcessLog {
    std::mutex mutex;
    LogOutput output{STDERR_FILENO, STDERR_FILENO};
    LogTap tap;
    LogTap warning_tap;
    LogFilter filter{[this](log::Level level, std::string_view text) {
        output.write(level, text);
        if (tap) tap(level, text);
        if (warning_tap && level == log::Level::warning) warning_tap(level, text);
    }};
    bool stdout_reserved = false;
};

ProcessLog& process_log() {
    static ProcessLog state;
    return state;
}

void install_log_output(LogOutput output) {
    process_log().output = std::move(output);
    log::set_sink([](const log::Line& line) {
        const std::scoped_lock lock{process_log().mutex};
        process_log().filter.write(line, platform::now());
    });
}

log::Level level_for_verbosity(int verbosity) {
    if (verbosity == 0) return log::Level::error;
    if (verbosity <= 3) return log::Level::info;
    return verbosity == 4 ? log::Level::detail : log::Level::debug;
}

void replace_standard_output(const platform::Fd& with) {
    if (process_log().stdout_reserved) return;
    if (::dup2(with.get(), STDOUT_FILENO) < 0 || ::dup2(with.get(), STDERR_FILENO) < 0) {
        throw platform::os_error("redirect stdout and stderr");
    }
}

void log_to_file(const LogConfig& config) {
    platform::Fd file = platform::open_for_writing(config.file, config.append, platform::private_file);
    // Also for --log: after logrotate has truncated the file, writing on at the old offset would leave a hole.
    ::fcntl(file.get(), F_SETFL, O_APPEND);
    replace_standard_output(file);
    install_log_output(LogOutput{std::move(file)});
}

bool log_to_syslog(const LogConfig& config, bool detached) {
    platform::Fd socket = open_unix_socket(SOCK_DGRAM);
    if (connect_unix(socket.get(), syslog_socket)) {
        replace_standard_output(socket);
    } else {
        if (config.syslog) log::warning("no syslog service listens at /dev/log; start one, or use --log FILE");
        if (!detached) return false;
        replace_standard_output(platform::open_for_writing("/dev/null", true, platform::private_file));
    }
    install_log_output(LogOutput{std::move(socket), config.syslog_name});
    return true;
}

}  // namespace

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
    return send() || (connect_unix(urgent_, syslog_socket) && send());
}

/// Gives a slow reader a moment, but only once for each time that it stalls.
bool LogOutput::has_room(int fd) const {
    pollfd room{fd, POLLOUT};
    return platform::uninterrupted([&] { return ::poll(&room, 1, lost_ > 0 ? 0 : log_reader_patience_ms); }) == 1;
}

void log_to_stderr() {
    install_log_output({STDERR_FILENO, STDERR_FILENO});
}

void reserve_stdout() {
    process_log().stdout_reserved = true;
}

bool open_log(const Config& config, bool detached) {
    // A reader that goes away, or a limit on file size, must cost log lines and not the process.
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    // The time zone's file may be out of reach after chroot.
    ::tzset();

    install_log_output({process_log().stdout_reserved ? STDERR_FILENO : STDOUT_FILENO, STDERR_FILENO});
    bool redirected = !config.log.file.empty();
    if (redirected) {
        log_to_file(config.log);
    } else if (config.log.syslog || detached) {
        redirected = log_to_syslog(config.log, detached);
    }
    adjust_logging(config.log);
    return redirected;
}

void adjust_logging(const LogConfig& config) {
    log::set_level(level_for_verbosity(config.verbosity));
    const std::scoped_lock lock{process_log().mutex};
    process_log().filter.set_mute(config.mute);
    process_log().output.timestamps = config.timestamps;
}

void flush_log(bool all) {
    const std::scoped_lock lock{process_log().mutex};
    process_log().filter.flush(all ? never : platform::now());
}

void set_warning_tap(LogTap tap) {
    const std::scoped_lock lock{process_log().mutex};
    process_log().warning_tap = std::move(tap);
}

void set_log_tap(LogTap tap) {
    const std::scoped_lock lock{process_log().mutex};
    process_log().tap = std::move(tap);
}

}  // namespace vpn::app
