#pragma once

#include <functional>
#include <string_view>

#include "core/base/format.hpp"

/// Log lines go to a sink that the program installs; without one they are discarded.
/// Any thread may log. Control characters are escaped here, so a peer's text cannot forge a line.
namespace vpn::log {

enum class Level { error, warning, info, detail, debug };

struct Line {
    Level level;
    std::string_view text;
    /// Non-null for lines that the network can provoke at will. The sink limits the rate of each such site.
    const void* site = nullptr;
};

using Sink = std::function<void(const Line&)>;

/// Call while no other thread logs.
void set_sink(Sink sink);
void set_level(Level most_verbose);
bool enabled(Level level);
void write(Level level, fmt::string_view format, fmt::format_args args, bool limit_rate);

/// fmt 9 only converts, and fmt 12 deprecates converting.
template <typename Format>
fmt::string_view text_of(const Format& format) {
    if constexpr (requires { format.get(); }) {
        return format.get();
    } else {
        return format;
    }
}

template <typename... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
    write(Level::error, text_of(format), fmt::make_format_args(args...), false);
}
template <typename... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
    write(Level::warning, text_of(format), fmt::make_format_args(args...), false);
}
template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
    write(Level::info, text_of(format), fmt::make_format_args(args...), false);
}
template <typename... Args>
void detail(fmt::format_string<Args...> format, Args&&... args) {
    write(Level::detail, text_of(format), fmt::make_format_args(args...), false);
}
template <typename... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
    write(Level::debug, text_of(format), fmt::make_format_args(args...), false);
}
/// For anything that a peer or a stranger can make us say again and again.
template <typename... Args>
void limited(Level level, fmt::format_string<Args...> format, Args&&... args) {
    write(level, text_of(format), fmt::make_format_args(args...), true);
}

}  // namespace vpn::log
