#include "core/packet/icmp_errors.hpp"

#include "core/packet/checksum.hpp"

namespace vpn {
namespace {

constexpr std::uint8_t warnings_per_flow = 3;

struct IcmpError {
    std::uint8_t type = 0;
    std::uint8_t code = 0;
    std::uint32_t mtu = 0;
    Bytes quoted;
};

/// Replaces what is in `out`.
void write_ip_header(Bytes source, Bytes destination, std::uint8_t protocol, std::size_t payload_size, Buffer& out) {
    constexpr std::uint8_t hops = 64;
    const bool is_v4 = source.size() == 4;
    const auto size = static_cast<std::uint16_t>(payload_size + (is_v4 ? ipv4::header_size : 0));
    out.clear();
    if (is_v4) {
        Writer{out}.u16(0x4500).u16(size).u16(0).u16(ipv4::dont_fragment).u8(hops).u8(protocol).u16(0);
    } else {
        Writer{out}.u32(6U << 28).u16(size).u8(protocol).u8(hops);
    }
    Writer{out}.bytes(source).bytes(destination);
    if (is_v4) store16(&out[ipv4::checksum], checksum_for(sum_header(out)));
}

/// ICMPv6 has the same layout as ICMP.
void write_icmp_error(Bytes source, Bytes destination, const IcmpError& error, Buffer& out) {
    const bool is_v4 = source.size() == 4;
    const std::size_t size = icmp::header_size + error.quoted.size();
    write_ip_header(source, destination, is_v4 ? icmp::protocol : icmpv6::protocol, size, out);
    Writer{out}.u8(error.type).u8(error.code).u16(0).u32(error.mtu).bytes(error.quoted);
    const MutableBytes message = MutableBytes{out}.last(size);
    const Sum pseudo_header = is_v4 ? 0 : sum_header(source) + sum_header(destination) + size + icmpv6::protocol;
    store16(&message[icmp::checksum], checksum_for(pseudo_header + sum_bytes(message)));
}

}  // namespace

Bytes write_no_route(const IpPacket& refused, const IpAddress& source, Buffer& out) {
    const bool is_error = refused.protocol() == icmpv6::protocol &&
                          (refused.payload().empty() || refused.payload()[0] < icmpv6::first_informational);
    if (is_error || refused.is_multicast() || refused.source().is_unspecified()) return {};
    constexpr std::size_t most_quoted = ipv6::least_mtu - ipv6::header_size - icmp::header_size;
    const Bytes quoted = refused.bytes().first(std::min(refused.bytes().size(), most_quoted));
    write_icmp_error(source.octets, refused.source().octets, {.type = icmpv6::unreachable, .quoted = quoted}, out);
    return out;
}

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

    // A sender believes it only of a segment that is in flight, so it quotes the one that the near end waits for.
    Buffer quoted;
    write_ip_header(far, near, tcp::protocol, mtu + 1 - (is_v4 ? ipv4::header_size : ipv6::header_size), quoted);
    Writer{quoted}.u32(ports << 16 | ports >> 16).u32(acknowledged);
    Buffer packet;
    write_icmp_error(near, far,
                     is_v4 ? IcmpError{icmp::unreachable, icmp::fragmentation_needed, mtu, quoted}
                           : IcmpError{icmpv6::too_big, 0, mtu, quoted},
                     packet);
    return packet;
}

}  // namespace vpn
