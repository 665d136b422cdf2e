#include "core/base/text.hpp"

#include "core/base/format.hpp"

namespace vpn {
namespace {

/// The size of the printable UTF-8 character that opens the text, or 0.
std::size_t printable_prefix(Bytes text) {
    const std::uint8_t lead = text[0];
    if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
    const std::size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc2 || lead > 0xf4 || size > text.size()) return 0;
    std::uint32_t code = lead & (0x7fU >> size);
    for (const std::uint8_t byte : text.subspan(1, size - 1)) {
        if ((byte & 0xc0) != 0x80) return 0;
        code = code << 6 | (byte & 0x3fU);
    }
    constexpr std::array<std::uint32_t, 3> smallest{0xa0, 0x800, 0x10000};  // 0x80 to 0x9f are controls too
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= smallest[size - 2] && code <= 0x10ffff && !surrogate ? size : 0;
}

std::string shift_letters(std::string_view text, char from, char to) {
    std::string result{text};
    for (char& c : result) {
        if (c >= from && c < from + 26) c = static_cast<char>(c - from + to);
    }
    return result;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> pieces;
    while (!text.empty()) {
        const auto [piece, rest] = cut(text, separator);
        if (!piece.empty()) pieces.push_back(piece);
        text = rest;
    }
    return pieces;
}

std::pair<std::string_view, std::string_view> cut(std::string_view text, char separator) {
    const std::size_t at = text.find(separator);
    if (at == std::string_view::npos) return {text, {}};
    return {text.substr(0, at), text.substr(at + 1)};
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
    std::string joined;
    for (const std::string& piece : pieces) {
        if (&piece != pieces.data()) joined += separator;
        joined += piece;
    }
    return joined;
}

std::string hex_with_colons(Bytes bytes) {
    std::string text;
    for (const std::uint8_t byte : bytes) text += fmt::format("{}{:02x}", text.empty() ? "" : ":", byte);
    return text;
}

std::string_view trim(std::string_view text) {
    constexpr std::string_view blanks = " \t\r\n";
    const std::size_t first = text.find_first_not_of(blanks);
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string to_upper(std::string_view text) {
    return shift_letters(text, 'a', 'A');
}

std::string to_lower(std::string_view text) {
    return shift_letters(text, 'A', 'a');
}

bool equal_ignoring_case(std::string_view a, std::string_view b) {
    return a.size() == b.size() && to_lower(a) == to_lower(b);
}

std::string printable(std::string_view text) {
    std::string result;
    while (!text.empty()) {
        const std::size_t size = printable_prefix(bytes_of(text));
        if (size > 0) {
            result += text.substr(0, size);
        } else {
            result += fmt::format("\\x{:02x}", bytes_of(text)[0]);
        }
        text.remove_prefix(std::max<std::size_t>(size, 1));
    }
    return result;
}

std::string without_control_characters(std::string text) {
    std::replace_if(
        text.begin(), text.end(), [](unsigned char c) { return c < ' ' || c == 0x7f; }, '_');
    return text;
}

bool is_domain_name(std::string_view text) {
    constexpr std::size_t longest_name = 253;
    constexpr std::size_t longest_label = 63;
    if (text.ends_with('.')) text.remove_suffix(1);
    if (text.empty() || text.size() > longest_name || text.ends_with('.')) return false;
    while (!text.empty()) {
        const auto [label, rest] = cut(text, '.');
        if (label.empty() || label.size() > longest_label || label.front() == '-' || !is_made_of(label, "-_")) {
            return false;
        }
        text = rest;
    }
    return true;
}

bool is_made_of(std::string_view text, std::string_view punctuation) {
    return std::all_of(text.begin(), text.end(), [&](char c) {
        const bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
        return letter || (c >= '0' && c <= '9') || punctuation.find(c) != std::string_view::npos;
    });
}

}  // namespace vpn
