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

std::optional<NetworkLayer> read_ipv4_layer(Bytes packet) {
    constexpr std::uint8_t version_4_without_options = 0x45;
    if (packet.size() < ipv4::header_size || packet[0] != version_4_without_options) return std::nullopt;
    const std::uint16_t fragment = load16(&packet[ipv4::fragment]);
    NetworkLayer layer{packet.subspan(ipv4::source, 8), packet.subspan(ipv4::header_size), packet[ipv4::protocol],
                       (fragment & ipv4::offset_mask) * transport_start_size};
    if ((fragment & (ipv4::more_fragments | ipv4::offset_mask)) != 0) layer.fragment_id = load16(&packet[ipv4::id]);
    return layer;
}

std::optional<NetworkLayer> read_ipv6_layer(Bytes packet) {
    constexpr std::uint8_t hop_by_hop = 0, routing = 43, fragment = 44, destination_options = 60;
    Reader in{packet};
    const Bytes header = in.take(ipv6::header_size);
    if (!in.ok()) return std::nullopt;
    NetworkLayer layer{.addresses = header.subspan(ipv6::source), .protocol = header[ipv6::next_header]};
    if (layer.protocol == fragment) {
        layer.protocol = in.take(2).empty() ? fragment : packet[ipv6::header_size];
        layer.fragment_offset = in.u16() / transport_start_size * transport_start_size;
        layer.fragment_id = in.u32();
    }
    const std::uint8_t next = layer.protocol;
    if (!in.ok() || next == hop_by_hop || next == routing || next == fragment || next == destination_options) {
        return std::nullopt;
    }
    layer.payload = in.take_rest();
    return layer;
}

PacketKind kind_of_icmp(std::uint8_t type, bool is_v4) {
    if (type == (is_v4 ? icmp::echo_reply : icmpv6::echo_reply)) return PacketKind::follower;
    const bool is_error =
        is_v4 ? type == icmp::unreachable || type == icmp::time_exceeded || type == icmp::parameter_problem
              : type < icmpv6::first_informational;
    return is_error ? PacketKind::error : PacketKind::opener;
}

}  // namespace

std::optional<PacketFacts> PacketFacts::read(Bytes packet, Heading heading) {
    const bool is_v4 = packet.empty() || packet[0] >> 4 != 6;
    const std::optional<NetworkLayer> layer = is_v4 ? read_ipv4_layer(packet) : read_ipv6_layer(packet);
    if (!layer) return std::nullopt;
    const auto& [addresses, payload, protocol, fragment_offset, fragment_id] = *layer;
    const bool is_from_client = heading == Heading::out_of_tunnel;
    const std::size_t half = addresses.size() / 2;
    PacketFacts facts{.flow = {.near = AddressBits::of(addresses.subspan(is_from_client ? 0 : half, half)),
                               .far = AddressBits::of(addresses.subspan(is_from_client ? half : 0, half)),
                               .protocol = protocol,
                               .version = static_cast<std::uint16_t>(is_v4 ? 4 : 6)},
                      .fragment_id = fragment_id};

    if (fragment_offset != 0) {
        // It could overwrite the flags that the first fragment was judged by (RFC 1858).
        if (protocol == tcp::protocol && fragment_offset < tcp::header_size) return std::nullopt;
        facts.kind = Kind::later_fragment;
        return facts;
    }
    const bool is_icmp = protocol == (is_v4 ? icmp::protocol : icmpv6::protocol);
    if (!is_icmp && protocol != tcp::protocol && protocol != udp::protocol) return facts;
    if (payload.size() < transport_start_size) return std::nullopt;
    if (is_icmp) {
        facts.kind = kind_of_icmp(payload[0], is_v4);
        if (facts.kind == Kind::error) facts.quoted = payload.subspan(icmp::header_size);
        if (facts.kind != Kind::error) facts.flow.near_port = load16(&payload[icmp::identifier]);
        return facts;
    }
    facts.flow.near_port = load16(&payload[is_from_client ? 0 : udp::destination_port]);
    facts.flow.far_port = load16(&payload[is_from_client ? udp::destination_port : 0]);
    if (protocol == tcp::protocol) {
        const bool opens = payload.size() <= tcp::flags || (payload[tcp::flags] & (tcp::syn | tcp::ack)) == tcp::syn;
        facts.kind = opens ? Kind::opener : Kind::follower;
    }
    return facts;
}

}  // namespace vpn
