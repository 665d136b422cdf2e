#include "core/base/log.hpp"

#include <atomic>

#include "core/base/text.hpp"

namespace vpn::log {
namespace {

Sink current_sink;
std::atomic<Level> current_level{Level::info};

}  // namespace

void set_sink(Sink sink) {
    current_sink = std::move(sink);
}

void set_level(Level most_verbose) {
    current_level = most_verbose;
}

bool enabled(Level level) {
    return current_sink && level <= current_level;
}

void write(Level level, fmt::string_view format, fmt::format_args args, bool limit_rate) {
    if (!enabled(level)) return;
    current_sink({level, printable(fmt::vformat(format, args)), limit_rate ? format.data() : nullptr});
}

}  // namespace vpn::log
