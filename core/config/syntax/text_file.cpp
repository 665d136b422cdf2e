#include "core/config/syntax/text_file.hpp"

#include <initializer_list>
#include <optional>

#include "core/base/text.hpp"

namespace vpn {
namespace {

enum class ByteOrder { little, big };

/// By the byte-order mark or, failing that, by the zero halves of two ASCII characters.
std::optional<ByteOrder> utf16_order(std::string_view raw) {
    if (raw.starts_with("\xff\xfe")) return ByteOrder::little;
    if (raw.starts_with("\xfe\xff")) return ByteOrder::big;
    if (raw.size() < 4) return std::nullopt;
    if (raw[0] != 0 && raw[1] == 0 && raw[2] != 0 && raw[3] == 0) return ByteOrder::little;
    if (raw[0] == 0 && raw[1] != 0 && raw[2] == 0 && raw[3] != 0) return ByteOrder::big;
    return std::nullopt;
}

void append_utf8(crypto::SecretText& text, std::uint32_t code) {
    const int followers = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    constexpr std::array<std::uint32_t, 4> leads{0x00, 0xc0, 0xe0, 0xf0};
    text += static_cast<char>(leads[followers] | code >> (6 * followers));
    for (int rest = followers - 1; rest >= 0; --rest) text += static_cast<char>(0x80 | (code >> (6 * rest) & 0x3f));
}

crypto::SecretText from_utf16(Bytes raw, ByteOrder order) {
    constexpr std::uint32_t replacement_character = 0xfffd;
    const auto unit = [&](std::size_t at) -> std::uint32_t {
        if (at + 2 > raw.size()) return 0;
        return order == ByteOrder::big ? raw[at] << 8 | raw[at + 1] : raw[at + 1] << 8 | raw[at];
    };
    crypto::SecretText text;
    for (std::size_t at = 0; at + 2 <= raw.size(); at += 2) {
        std::uint32_t code = unit(at);
        if ((code & 0xfc00) == 0xd800 && (unit(at + 2) & 0xfc00) == 0xdc00) {
            at += 2;
            code = 0x10000 + ((code & 0x3ff) << 10 | (unit(at) & 0x3ff));
        } else if ((code & 0xf800) == 0xd800) {
            code = replacement_character;
        }
        append_utf8(text, code);
    }
    return text;
}

crypto::SecretText with_plain_line_ends(std::string_view text) {
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    if (text.ends_with('\x1a')) text.remove_suffix(1);  // the end-of-file mark that Windows' `copy` appends
    crypto::SecretText plain;
    plain.reserve(text.size());
    while (!text.empty()) {
        // CRLF converted a second time is CR CR LF, and still one line end.
        const std::size_t end_size = text.starts_with("\r\r\n") ? 3 : text.starts_with("\r\n") ? 2 : 1;
        plain += text.front() == '\r' ? '\n' : text.front();
        text.remove_prefix(end_size);
    }
    return plain;
}

/// DER opens with a SEQUENCE, and within a few bytes comes a tag that text never holds.
bool is_der(std::string_view raw) {
    const Bytes head = bytes_of(raw.substr(0, 16));
    return raw.starts_with('\x30') && std::ranges::any_of(head, [](std::uint8_t b) { return b < '\t'; });
}

std::size_t size_of_leading(std::string_view text, std::initializer_list<std::string_view> characters) {
    if (text.empty() || bytes_of(text)[0] < 0x80) return 0;
    for (const std::string_view character : characters) {
        if (text.starts_with(character)) return character.size();
    }
    return 0;
}

}  // namespace

crypto::SecretText decode_text(std::string_view raw) {
    if (const auto order = utf16_order(raw)) return with_plain_line_ends(from_utf16(bytes_of(raw), *order));
    return with_plain_line_ends(raw);
}

crypto::SecretText decode_key_file(std::string_view raw) {
    if (is_der(raw)) return crypto::SecretText{raw};
    const crypto::SecretText text = with_plain_blanks(decode_text(raw));
    crypto::SecretText plain;
    plain.reserve(text.size() + 1);
    for (std::string_view rest = text; !rest.empty();) {
        const auto [line, after] = cut(rest, '\n');
        plain.append(trim(line)).push_back('\n');
        rest = after;
    }
    return plain;
}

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
