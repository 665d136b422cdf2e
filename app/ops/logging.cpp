#include "app/ops/logging.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <csignal>
#include <ctime>
#include <mutex>

#include "app/ops/log_output.hpp"
#include "app/ops/unix_socket.hpp"
#include "core/config/config.hpp"
#include "core/status/log_filter.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

struct ProcessLog {
    std::mutex mutex;
    LogOutput output = LogOutput::streams(STDERR_FILENO, STDERR_FILENO);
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
    install_log_output(LogOutput::file(std::move(file)));
}

bool log_to_syslog(const LogConfig& config, bool detached) {
    platform::Fd socket = open_unix_socket(SOCK_DGRAM);
    if (connect_to_syslog(socket.get())) {
        replace_standard_output(socket);
    } else {
        if (config.syslog) log::warning("no syslog service listens at /dev/log; start one, or use --log FILE");
        if (!detached) return false;
        replace_standard_output(platform::open_for_writing("/dev/null", true, platform::private_file));
    }
    install_log_output(LogOutput::syslog(std::move(socket), config.syslog_name));
    return true;
}

}  // namespace

void log_to_stderr() {
    install_log_output(LogOutput::streams(STDERR_FILENO, STDERR_FILENO));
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

    install_log_output(
        LogOutput::streams(process_log().stdout_reserved ? STDERR_FILENO : STDOUT_FILENO, STDERR_FILENO));
    bool redirected = !config.log.file.empty();
    if (redirected) {
        log_to_file(config.log);
    } else if (config.log.syslog || detached) {
        redirected = log_to_syslog(config.log, detached);
    }
    adjust_logging(config);
    return redirected;
}

void adjust_logging(const Config& config) {
    log::set_level(level_for_verbosity(config.log.verbosity));
    const std::scoped_lock lock{process_log().mutex};
    process_log().filter.set_mute(config.log.mute);
    process_log().output.timestamps = config.log.timestamps;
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
