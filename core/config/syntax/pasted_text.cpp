#include "core/config/syntax/pasted_text.hpp"

#include <initializer_list>

namespace vpn {
namespace {

std::size_t size_of_leading(std::string_view text, std::initializer_list<std::string_view> characters) {
    if (text.empty() || bytes_of(text)[0] < 0x80) return 0;
    for (const std::string_view character : characters) {
        if (text.starts_with(character)) return character.size();
    }
    return 0;
}

}  // namespace

std::size_t odd_space_size(std::string_view text) {
    return size_of_leading(text, {"\u00a0", "\u2002", "\u2003", "\u2007", "\u2009", "\u202f", "\u3000"});
}

std::size_t invisible_size(std::string_view text) {
    return size_of_leading(text, {"\u00ad", "\u200b", "\u200c", "\u200d", "\u200e", "\u200f", "\u2060", "\ufeff"});
}

std::size_t curly_double_quote_size(std::string_view text) {
    return size_of_leading(text, {"\u201c", "\u201d", "\u201e"});
}

std::size_t curly_single_quote_size(std::string_view text) {
    return size_of_leading(text, {"\u2018", "\u2019", "\u201a"});
}

crypto::SecretText with_plain_blanks(std::string_view text) {
    crypto::SecretText plain;
    plain.reserve(text.size());
    while (!text.empty()) {
        const std::size_t space = odd_space_size(text);
        const std::size_t invisible = invisible_size(text);
        if (invisible == 0) plain += space > 0 ? ' ' : text.front();
        text.remove_prefix(std::max<std::size_t>(space + invisible, 1));
    }
    return plain;
}

}  // namespace vpn
