#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/bytes.hpp"

namespace vpn {

/// The non-empty pieces between separators.
std::vector<std::string_view> split(std::string_view text, char separator);
/// What stands before and after the first separator; the whole text and nothing if there is none.
std::pair<std::string_view, std::string_view> cut(std::string_view text, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);
/// As MAC addresses and fingerprints are written: "0a:1b:2c".
std::string hex_with_colons(Bytes bytes);
std::string_view trim(std::string_view text);

std::string to_upper(std::string_view text);
std::string to_lower(std::string_view text);
bool equal_ignoring_case(std::string_view a, std::string_view b);

/// Letters, digits, hyphens and underscores in labels of legal length. No label starts with a hyphen.
bool is_domain_name(std::string_view text);
/// Whether the text is made of ASCII letters, digits and the given characters only.
bool is_made_of(std::string_view text, std::string_view punctuation);

/// Replaces control characters and bytes that are not UTF-8 by \xNN, so that the text is safe on a terminal.
std::string printable(std::string_view text);
/// Replaces ASCII's control characters by '_' and keeps every other byte, for a program that must know the text again.
std::string without_control_characters(std::string text);

/// The whole text as a number of this type, or nothing.
template <typename Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
    Number value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
    if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
    return value;
}

}  // namespace vpn
