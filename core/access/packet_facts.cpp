#include "core/access/packet_facts.hpp"

namespace vpn {
namespace {

using PacketKind = PacketFacts::Kind;

/// What ICMP is sure to quote of a transport header, and the unit of fragments.
constexpr std::size_t transport_start_size = 8;

struct NetworkLayer {
    Bytes addresses;
    Bytes payload;
    std::uint8_t protocol = 0;
    std::size_t fragment_offset = 0;
    std::optional<std::uint32_t> fragment_id;
};

bool read_ipv4_layer(Bytes packet, NetworkLayer& layer) {
    constexpr std::uint8_t version_4_without_options = 0x45;
    if (packet.size() < ipv4::header_size || packet[0] != version_4_without_options) return false;
    const std::uint16_t fragment = load16(&packet[ipv4::fragment]);
    layer.addresses = packet.subspan(ipv4::source, 8);
    layer.payload = packet.subspan(ipv4::header_size);
    layer.protocol = packet[ipv4::protocol];
    layer.fragment_offset = (fragment & ipv4::offset_mask) * transport_start_size;
    if ((fragment & (ipv4::more_fragments | ipv4::offset_mask)) != 0) layer.fragment_id = load16(&packet[ipv4::id]);
    return true;
}

bool read_ipv6_layer(Bytes packet, NetworkLayer& layer) {
    constexpr std::uint8_t hop_by_hop = 0, routing = 43, fragment = 44, destination_options = 60;
    Reader in{packet};
    const Bytes header = in.take(ipv6::header_size);
    if (!in.ok()) return false;
    layer.addresses = header.subspan(ipv6::source);
    layer.protocol = header[ipv6::next_header];
    if (layer.protocol == fragment) {
        layer.protocol = in.take(2).empty() ? fragment : packet[ipv6::header_size];
        layer.fragment_offset = in.u16() / transport_start_size * transport_start_size;
        layer.fragment_id = in.u32();
    }
    const std::uint8_t next = layer.protocol;
    if (!in.ok() || next == hop_by_hop || next == routing || next == fragment || next == destination_options) {
        return false;
    }
    layer.payload = in.take_rest();
    return true;
}

PacketKind kind_of_icmp(std::uint8_t type, bool is_v4) {
    if (type == (is_v4 ? icmp::echo_reply : icmpv6::echo_reply)) return PacketKind::follower;
    const bool is_error =
        is_v4 ? type == icmp::unreachable || type == icmp::time_exceeded || type == icmp::parameter_problem
              : type < icmpv6::first_informational;
    return is_error ? PacketKind::error : PacketKind::opener;
}

}  // namespace

bool PacketFacts::read(Bytes packet, Heading heading) {
    const bool is_v4 = packet.empty() || packet[0] >> 4 != 6;
    NetworkLayer layer;
    if (!(is_v4 ? read_ipv4_layer(packet, layer) : read_ipv6_layer(packet, layer))) return false;
    const auto& [addresses, payload, protocol, fragment_offset, id] = layer;
    const bool is_from_client = heading == Heading::out_of_tunnel;
    const std::size_t half = addresses.size() / 2;
    flow.near = AddressBits::of(addresses.subspan(is_from_client ? 0 : half, half));
    flow.far = AddressBits::of(addresses.subspan(is_from_client ? half : 0, half));
    flow.protocol = protocol;
    flow.version = is_v4 ? 4 : 6;
    if (id) fragment_id = *id;

    if (fragment_offset != 0) {
        // It could overwrite the flags that the first fragment was judged by (RFC 1858), and in IPv6 it need not name
        // the same protocol to do so.
        if (fragment_offset < tcp::header_size) return false;
        kind = Kind::later_fragment;
        return true;
    }
    const bool is_icmp = protocol == (is_v4 ? icmp::protocol : icmpv6::protocol);
    if (!is_icmp && protocol != tcp::protocol && protocol != udp::protocol) return true;
    if (payload.size() < transport_start_size) return false;
    if (is_icmp) {
        kind = kind_of_icmp(payload[0], is_v4);
        if (kind == Kind::error) quoted = payload.subspan(icmp::header_size);
        if (kind != Kind::error) flow.near_port = load16(&payload[icmp::identifier]);
        return true;
    }
    flow.near_port = load16(&payload[is_from_client ? 0 : udp::destination_port]);
    flow.far_port = load16(&payload[is_from_client ? udp::destination_port : 0]);
    if (protocol == tcp::protocol) {
        const bool opens = payload.size() <= tcp::flags || (payload[tcp::flags] & (tcp::syn | tcp::ack)) == tcp::syn;
        kind = opens ? Kind::opener : Kind::follower;
    }
    return true;
}

}  // namespace vpn
