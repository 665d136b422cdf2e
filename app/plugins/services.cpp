#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "app/plugins/interface.hpp"
#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "crypto/encoding.hpp"
#include "crypto/secret.hpp"
#include "platform/files.hpp"

namespace vpn::app::abi {
namespace {

void log_list(int flags, const char* plugin, const char* format, va_list arguments) {
    const int error = errno;
    if (plugin == nullptr || format == nullptr) return;
    std::array<char, 2048> text{};
    std::vsnprintf(text.data(), text.size(), format, arguments);  // NOLINT(clang-analyzer-valist.Uninitialized)
    const log::Level level = (flags & (log_error | log_warning)) != 0 ? log::Level::warning
                             : (flags & log_note) != 0                ? log::Level::info
                                                                      : log::Level::debug;
    // One write and one line, whatever a client has put in the text.
    const std::string line = without_control_characters(
                                 fmt::format("<{}>plugin {}: {}{}", static_cast<int>(level), plugin, trim(text.data()),
                                             (flags & log_errno) != 0 ? ": " + platform::describe_errno(error) : "")) +
                             '\n';
    std::ignore = ::write(STDERR_FILENO, line.data(), line.size());
}

void log_values(int flags, const char* plugin, const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    log_list(flags, plugin, format, arguments);
    va_end(arguments);
}

int encode(const void* data, int size, char** text) {
    if (size < 0) return -1;
    const std::string encoded =
        crypto::to_base64({static_cast<const std::uint8_t*>(data), static_cast<std::size_t>(size)});
    *text = ::strdup(encoded.c_str());
    return *text == nullptr ? -1 : static_cast<int>(encoded.size());
}

/// Room below 0 is unlimited.
int decode(const char* text, void* data, int room) {
    std::optional<Buffer> decoded = crypto::from_base64(text);
    if (!decoded || (room >= 0 && std::ssize(*decoded) > room)) return -1;
    std::ranges::copy(*decoded, static_cast<std::uint8_t*>(data));
    return static_cast<int>(decoded->size());
}

}  // namespace

Services* services() {
    static Services all{log_values, log_list, crypto::wipe, encode, decode};
    return &all;
}

}  // namespace vpn::app::abi
