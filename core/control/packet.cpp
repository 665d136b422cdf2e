#include "core/control/packet.hpp"

namespace vpn {

std::optional<ControlHead> ControlHead::peek(Bytes packet) {
    Reader reader{packet};
    const std::uint8_t first = reader.u8();
    const ControlHead head{opcode_of(first), key_id_of(first), reader.array<8>()};
    if (!reader.ok() || head.sender == SessionId{}) return std::nullopt;
    // Key id 0 is opened by a hard reset and every other by a soft one.
    if (head.is_hard_reset() || head.carries_client_key()) return head.key_id == 0 ? std::optional{head} : std::nullopt;
    if (head.opcode == Opcode::soft_reset) return head.key_id != 0 ? std::optional{head} : std::nullopt;
    return head.opcode == Opcode::control || head.opcode == Opcode::ack ? std::optional{head} : std::nullopt;
}

Buffer ControlHead::serialize() const {
    Buffer out;
    Writer{out}.u8(first_byte_of(opcode, key_id)).bytes(sender);
    return out;
}

std::optional<ControlPacket> ControlPacket::parse(const ControlHead& head, Bytes body) {
    Reader reader{body};
    ControlPacket packet{head};
    const std::size_t ack_count = reader.u8();
    if (ack_count > max_acks) return std::nullopt;
    for (std::size_t i = 0; i < ack_count; ++i) packet.acks.push_back(reader.u32());
    if (ack_count > 0) packet.receiver = reader.array<8>();
    if (packet.has_message()) {
        packet.id = reader.u32();
        const bool is_misplaced =
            head.opcode == Opcode::soft_reset ? packet.id != 0 : !head.is_reset() && head.key_id == 0 && packet.id == 0;
        if (reader.remaining() > max_payload || is_misplaced) return std::nullopt;
        packet.payload = to_buffer(reader.take_rest());
    }
    return reader.ok() ? std::optional{std::move(packet)} : std::nullopt;
}

Buffer ControlPacket::serialize_body() const {
    Buffer body;
    Writer writer{body};
    writer.u8(static_cast<std::uint8_t>(acks.size()));
    for (const MessageId ack : acks) writer.u32(ack);
    if (!acks.empty()) writer.bytes(receiver);
    if (has_message()) writer.u32(id).bytes(payload);
    return body;
}

}  // namespace vpn
