#include "core/config/card_id.hpp"

#include "core/base/format.hpp"
#include "crypto/encoding.hpp"

namespace vpn {
namespace {

std::string escape_card_field(std::string_view field, std::string_view escape) {
    std::string text;
    for (const char letter : field) {
        text += is_made_of({&letter, 1}, "_") ? std::string{letter}
                                              : fmt::format("{}{:02X}", escape, static_cast<std::uint8_t>(letter));
    }
    return text;
}

std::optional<std::string> unescape_card_field(std::string_view text) {
    std::string field;
    for (std::size_t at = 0; (at = text.find('\\')) != std::string_view::npos; text.remove_prefix(at + 4)) {
        if (text.size() < at + 4 || text[at + 1] != 'x') return std::nullopt;
        const auto byte = parse_number<std::uint8_t>(text.substr(at + 2, 2), 16);
        if (!byte) return std::nullopt;
        field.append(text.substr(0, at)).push_back(static_cast<char>(*byte));
    }
    return field.append(text);
}

}  // namespace

std::optional<CardId> CardId::parse(std::string_view text) {
    CardId id;
    for (std::string& field : id.card) {
        const auto [escaped, rest] = cut(text, '/');
        const std::optional<std::string> plain = unescape_card_field(escaped);
        if (!plain || escaped.size() == text.size()) return std::nullopt;
        field = *plain;
        text = rest;
    }
    const std::optional<Buffer> object = crypto::from_hex(text);
    if (!object) return std::nullopt;
    id.object = text_of(*object);
    return id;
}

std::string CardId::serialize() const {
    std::string text;
    for (const std::string& field : card) text += escape_card_field(field, "\\x") + '/';
    return text + to_upper(crypto::to_hex(bytes_of(object)));
}

std::string CardId::uri() const {
    const auto part = [](std::string_view field) { return escape_card_field(field, "%"); };
    return fmt::format("pkcs11:manufacturer={};model={};serial={};token={};id={}", part(card[0]), part(card[1]),
                       part(card[2]), part(card[3]), part(object));
}

}  // namespace vpn
