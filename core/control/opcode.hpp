#pragma once

#include <cstdint>

namespace vpn {

/// In TLS mode, a packet's first byte is its opcode and the id of the key it belongs to.
enum class Opcode : std::uint8_t {
    soft_reset = 3,
    control = 4,
    ack = 5,
    data_v1 = 6,
    client_reset = 7,
    server_reset = 8,
    data_v2 = 9,
    client_reset_with_key = 10,  ///< tls-crypt-v2: the wrapped client key follows the packet
    control_with_key = 11,       ///< likewise
};

using KeyId = std::uint8_t;

constexpr Opcode opcode_of(std::uint8_t first_byte) {
    return static_cast<Opcode>(first_byte >> 3);
}
constexpr KeyId key_id_of(std::uint8_t first_byte) {
    return first_byte & 7;
}
constexpr std::uint8_t first_byte_of(Opcode opcode, KeyId key_id) {
    return static_cast<std::uint8_t>(static_cast<std::uint8_t>(opcode) << 3 | key_id);
}
/// Zero is only ever the first handshake.
constexpr KeyId next_key_id(KeyId key_id) {
    return key_id % 7 + 1;
}

}  // namespace vpn
