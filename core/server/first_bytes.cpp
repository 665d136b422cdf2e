#include "core/server/first_bytes.hpp"

#include "core/control/packet.hpp"
#include "crypto/key_file.hpp"

namespace vpn {

Speech speech_of(Bytes start) {
    constexpr std::size_t shortest_reset = ControlHead::size + 1 + sizeof(MessageId);
    constexpr std::size_t longest_reset = 255 + crypto::max_wrapped_key_size;
    if (!start.empty() && start[0] > longest_reset >> 8) return Speech::other;
    if (start.size() < 2) return Speech::unknown;
    if (load16(start.data()) < shortest_reset) return Speech::other;
    if (start.size() < telling_bytes) return Speech::unknown;
    const ControlHead head{opcode_of(start[2]), key_id_of(start[2])};
    return head.is_client_reset() && head.key_id == 0 ? Speech::openvpn : Speech::other;
}

}  // namespace vpn
