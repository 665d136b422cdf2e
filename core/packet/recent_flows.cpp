#include "core/packet/recent_flows.hpp"

#include "core/packet/checksum.hpp"

namespace vpn {
namespace {

constexpr std::uint8_t warnings_per_flow = 3;

Buffer make_ip_header(Bytes source, Bytes destination, std::uint8_t protocol, std::size_t packet_size) {
    constexpr std::uint8_t hops = 64;
    const auto size = static_cast<std::uint16_t>(packet_size);
    Buffer header;
    if (source.size() == 4) {
        Writer{header}.u16(0x4500).u16(size).u16(0).u16(ipv4::dont_fragment).u8(hops).u8(protocol).u16(0);
    } else {
        Writer{header}.u32(6U << 28).u16(size - ipv6::header_size).u8(protocol).u8(hops);
    }
    Writer{header}.bytes(source).bytes(destination);
    if (source.size() == 4) store16(&header[ipv4::checksum], checksum_for(sum_header(header)));
    return header;
}

}  // namespace

void RecentFlows::note(const IpPacket& packet) {
    const Bytes segment = packet.payload();
    if (segment.size() < tcp::header_size || (segment[tcp::flags] & (tcp::ack | tcp::rst)) != tcp::ack) return;
    constexpr std::uint32_t golden_ratio = 0x9e3779b9;
    const std::uint32_t ports = load32(segment.data());
    Flow& flow = flows_[ports * golden_ratio >> (32 - slot_bits)];
    std::ranges::copy(packet.addresses(), flow.addresses.begin());
    flow.ports = ports;
    flow.acknowledged = load32(&segment[tcp::acknowledged]);
    flow.is_v4 = packet.is_v4();
    flow.warnings_left = warnings_per_flow;
}

std::vector<Buffer> RecentFlows::take_too_big(std::size_t mtu) {
    std::vector<Buffer> packets;
    for (Flow& flow : flows_) {
        if (flow.warnings_left == 0) continue;
        --flow.warnings_left;
        // IPv6 hosts ignore anything less than their least MTU.
        const std::size_t told = std::clamp(mtu, flow.is_v4 ? 0 : ipv6::least_mtu, max_ip_packet - 1);
        packets.push_back(flow.too_big(static_cast<std::uint16_t>(told)));
    }
    return packets;
}

Buffer RecentFlows::Flow::too_big(std::uint16_t mtu) const {
    const std::size_t address_size = is_v4 ? 4 : 16;
    const Bytes near = Bytes{addresses}.first(address_size);
    const Bytes far = Bytes{addresses}.subspan(address_size, address_size);

    Buffer message;
    Writer writer{message};
    writer.u8(is_v4 ? icmp::unreachable : icmpv6::too_big).u8(is_v4 ? icmp::fragmentation_needed : 0).u16(0).u32(mtu);
    // A sender believes it only of a segment that is in flight, so it quotes the one that the near end waits for.
    writer.bytes(make_ip_header(far, near, tcp::protocol, mtu + 1)).u32(ports << 16 | ports >> 16).u32(acknowledged);
    const Sum pseudo_header = is_v4 ? 0 : sum_header(addresses) + message.size() + icmpv6::protocol;
    store16(&message[is_v4 ? icmp::checksum : icmpv6::checksum], checksum_for(pseudo_header + sum_bytes(message)));

    Buffer packet = is_v4 ? make_ip_header(near, far, icmp::protocol, ipv4::header_size + message.size())
                          : make_ip_header(near, far, icmpv6::protocol, ipv6::header_size + message.size());
    Writer{packet}.bytes(message);
    return packet;
}

}  // namespace vpn
