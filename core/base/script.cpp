#include "core/base/script.hpp"

#include "core/base/text.hpp"

namespace vpn {

std::optional<PendingLogin> PendingLogin::parse(std::string_view file) {
    const auto [first, after_first] = cut(file, '\n');
    const auto [second, after_second] = cut(after_first, '\n');
    const auto seconds = parse_number<std::uint32_t>(trim(first));
    const std::string_view method = trim(second);
    const std::string_view text = trim(cut(after_second, '\n').first);
    if (!seconds || method.empty() || text.empty() || text.size() > max_text_size) return std::nullopt;
    return PendingLogin{*seconds, printable(method), without_control_characters(std::string{text})};
}

}  // namespace vpn
