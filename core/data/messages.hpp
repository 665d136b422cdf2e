#pragma once

#include <array>

#include "core/base/bytes.hpp"

/// Payloads that stand in for an IP packet and never reach the device.
namespace vpn {

inline constexpr std::array<std::uint8_t, 16> ping_message{0x2a, 0x18, 0x7b, 0xf3, 0x64, 0x1e, 0xb4, 0xcb,
                                                           0x07, 0xed, 0x2d, 0x0a, 0x98, 0x1f, 0xc7, 0x48};
inline constexpr std::array<std::uint8_t, 16> occ_magic{0x28, 0x7f, 0x34, 0x6b, 0xd4, 0xef, 0x7a, 0x81,
                                                        0x2d, 0x56, 0xb8, 0xd3, 0xaf, 0xc5, 0x45, 0x9c};

enum class OccType : std::uint8_t { options_request = 0, options_reply = 1, exit = 6 };

inline Buffer occ_message(OccType type, Bytes body = {}) {
    Buffer message;
    Writer{message}.bytes(occ_magic).u8(static_cast<std::uint8_t>(type)).bytes(body);
    return message;
}

inline bool is_ping(Bytes payload) {
    return std::equal(payload.begin(), payload.end(), ping_message.begin(), ping_message.end());
}
inline bool is_occ(Bytes payload) {
    return payload.size() > occ_magic.size() && payload[0] == occ_magic[0] &&
           std::equal(occ_magic.begin(), occ_magic.end(), payload.begin());
}

}  // namespace vpn
