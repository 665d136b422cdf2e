#pragma once

#include <functional>
#include <string_view>

#include "core/base/log.hpp"

namespace vpn {
struct Config;
}

namespace vpn::app {

/// Sends log lines to stderr, bare: for subcommands, and for the time before a configuration is known.
void log_to_stderr();

/// Under `vpn exec` the standard streams are the command's: keeps the log off stdout, and leaves both where they are.
void reserve_stdout();

/// Sends the log where the configuration says: a file, syslog, or stdout with warnings and errors on stderr.
/// A file or syslog also takes the place of stdout and stderr, for the sake of scripts. With `detached` those two are
/// replaced in any case. Returns whether the log has left them. Call it before any thread exists.
bool open_log(const Config& config, bool detached);

/// Applies --verb, --mute and --suppress-timestamps again, after the configuration has been re-read. Any thread may
/// log.
void adjust_logging(const Config& config);

/// Reports lines that rate limits have suppressed: those of periods that have ended, or `all`.
void flush_log(bool all);

/// Is given each line that is written, on the thread that logs it, and must not log itself.
using LogTap = std::function<void(log::Level, std::string_view)>;
void set_log_tap(LogTap tap);
/// Another, which is given only the warnings.
void set_warning_tap(LogTap tap);

}  // namespace vpn::app
