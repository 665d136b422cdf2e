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

std::size_t TcpDeframer::restore(MutableBytes buffer) const {
    std::copy(unfinished_.begin(), unfinished_.end(), buffer.first(unfinished_.size()).begin());
    return unfinished_.size();
}

std::optional<MutableBytes> TcpDeframer::take_frames(MutableBytes stream) {
    MutableBytes rest = stream;
    while (rest.size() >= tcp_prefix_size) {
        const std::size_t length = load16(rest.data());
        if (length == 0 || length > largest_packet_) return std::nullopt;
        if (rest.size() < tcp_prefix_size + length) break;
        rest = rest.subspan(tcp_prefix_size + length);
    }
    unfinished_.assign(rest.begin(), rest.end());
    return stream.first(stream.size() - rest.size());
}

}  // namespace vpn
