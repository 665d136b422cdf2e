#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "core/base/log.hpp"
#include "platform/fd.hpp"

namespace vpn {
struct Config;
struct LogConfig;
}  // namespace vpn

namespace vpn::app {

/// Where log lines end up. A full disk or a stalled reader costs lines, which are counted and owned up to later, and
/// never stops the tunnel. It opens no file after it is made, so it works in the sandbox. For one thread at a time.
class LogOutput {
public:
    /// Borrows the two descriptors: one for warnings and errors, one for the rest.
    LogOutput(int ordinary, int urgent) : ordinary_{ordinary}, urgent_{urgent} {}
    /// A file; or with a name, a socket for syslog that may be unconnected so far. Lines go there as "name[pid]: text",
    /// in the daemon facility.
    explicit LogOutput(platform::Fd owned, std::string syslog_name = {})
        : owned_{std::move(owned)}, syslog_name_{std::move(syslog_name)} {}

    void write(log::Level level, std::string_view text);

    bool timestamps = false;

private:
    bool put(log::Level level, std::string_view text);
    bool put_to_stream(int fd, std::string_view line);
    bool put_to_syslog(log::Level level, std::string_view text);
    [[nodiscard]] bool has_room(int fd) const;

    platform::Fd owned_;
    int ordinary_ = owned_.get();
    int urgent_ = owned_.get();
    std::string syslog_name_;
    std::uint64_t lost_ = 0;
    bool mid_line_ = false;
};

/// Sends log lines to stderr, bare: for subcommands, and for the time before a configuration is known.
void log_to_stderr();

/// Under `vpn exec` the standard streams are the command's: keeps the log off stdout, and leaves both where they are.
void reserve_stdout();

/// Sends the log where the configuration says: a file, syslog, or stdout with warnings and errors on stderr.
/// A file or syslog also takes the place of stdout and stderr, for the sake of scripts. With `detached` those two are
/// replaced in any case. Returns whether the log has left them. Call it before any thread exists.
bool open_log(const Config& config, bool detached);

/// Applies --verb, --mute and --suppress-timestamps again, after a change. Any thread may log.
void adjust_logging(const LogConfig& config);

/// Reports lines that rate limits have suppressed: those of periods that have ended, or `all`.
void flush_log(bool all);

/// Is given each line that is written, on the thread that logs it, and must not log itself.
using LogTap = std::function<void(log::Level, std::string_view)>;
void set_log_tap(LogTap tap);
/// Another, which is given only the warnings.
void set_warning_tap(LogTap tap);

}  // namespace vpn::app
