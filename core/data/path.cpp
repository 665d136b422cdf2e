#include "core/data/path.hpp"

namespace vpn {

SendResult send_packet(Transmitter& transmitter, const Path& path, Bytes packet) {
    if (packet.empty() || packet.size() > Run::max_bytes) return {.dropped = 1};
    Buffer framed;
    if (path.transport == Transport::tcp) {
        Writer{framed}.u16(static_cast<std::uint16_t>(packet.size())).bytes(packet);
        packet = framed;
    }
    const Run run{packet, packet.size()};
    return transmitter.send(path, {&run, 1});
}

}  // namespace vpn
