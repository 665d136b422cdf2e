#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/text.hpp"

/// The name of a certificate on a card as OpenVPN prints it: MANUFACTURER/MODEL/SERIAL/LABEL/HEX_ID, with \xNN escapes.
namespace vpn {

struct CardId {
    std::array<std::string, 4> card;
    std::string object;  ///< its CKA_ID

    static std::optional<CardId> parse(std::string_view text);
    [[nodiscard]] std::string serialize() const;
    /// By RFC 7512.
    [[nodiscard]] std::string uri() const;

    friend bool operator==(const CardId&, const CardId&) = default;
};

inline bool is_card_uri(std::string_view text) {
    return to_lower(text).starts_with("pkcs11:");
}

}  // namespace vpn
