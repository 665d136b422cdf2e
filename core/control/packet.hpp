#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/base/bytes.hpp"
#include "core/control/opcode.hpp"

namespace vpn {

using SessionId = std::array<std::uint8_t, 8>;
using MessageId = std::uint32_t;

/// A hard reset is message 0, but MikroTik's clients also send one as message 1.
inline constexpr MessageId last_reset_id = 1;

/// What every wrapping leaves readable at the front of a control packet.
struct ControlHead {
    static constexpr std::size_t size = 9;

    Opcode opcode = Opcode::control;
    KeyId key_id = 0;
    SessionId sender{};

    /// Nothing unless the packet opens with a control opcode and a session id.
    static std::optional<ControlHead> peek(Bytes packet);
    [[nodiscard]] Buffer serialize() const;

    [[nodiscard]] bool is_client_reset() const {
        return opcode == Opcode::client_reset || opcode == Opcode::client_reset_with_key;
    }
    [[nodiscard]] bool is_hard_reset() const { return is_client_reset() || opcode == Opcode::server_reset; }
    [[nodiscard]] bool is_reset() const { return is_hard_reset() || opcode == Opcode::soft_reset; }
    [[nodiscard]] bool carries_client_key() const {
        return opcode == Opcode::client_reset_with_key || opcode == Opcode::control_with_key;
    }
};

/// A control packet without its wrapping.
struct ControlPacket {
    static constexpr std::size_t max_acks = 8;
    static constexpr std::size_t max_payload = 2048;

    ControlHead head;
    std::vector<MessageId> acks;
    SessionId receiver{};  ///< on the wire only beside acks
    MessageId id = 0;      ///< a bare ack has neither id nor payload
    Buffer payload;

    static std::optional<ControlPacket> parse(const ControlHead& head, Bytes body);
    [[nodiscard]] Buffer serialize_body() const;

    [[nodiscard]] bool has_message() const { return head.opcode != Opcode::ack; }
};

}  // namespace vpn
