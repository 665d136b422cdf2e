#include "core/packet/rewriting.hpp"

#include "core/packet/checksum.hpp"

namespace vpn {
namespace {

constexpr std::uint8_t tcp_option_end = 0, tcp_option_nop = 1, tcp_option_mss = 2;
constexpr std::size_t mss_option_size = 4;

/// Mends a checksum after `change` was added to what it covers (RFC 1624).
void adjust_checksum(std::uint8_t* field, Sum change) {
    store16(field, checksum_for(negated(load16(field)) + change));
}

void lower_mss_at(MutableBytes header, std::size_t at, std::size_t mss) {
    const std::uint16_t old_mss = load16(&header[at]);
    if (old_mss <= mss) return;
    store16(&header[at], static_cast<std::uint16_t>(mss));
    // At an odd offset the value straddles two of the checksum's words, and so counts with its bytes swapped.
    const int shift = at % 2 == 0 ? 0 : 8;
    adjust_checksum(&header[tcp::checksum], negated(Sum{old_mss} << shift) + (Sum{mss} << shift));
}

std::uint32_t nat_address(std::uint32_t address, std::span<const NatRule> rules, NatRule::Kind kind, Heading heading) {
    for (const NatRule& rule : rules) {
        if (rule.kind != kind) continue;
        const auto mask = static_cast<std::uint32_t>(~std::uint64_t{0} << (32 - rule.network.prefix));
        std::uint32_t from = load32(rule.network.address.octets.data());
        std::uint32_t to = load32(rule.alias.octets.data());
        if (heading == Heading::out_of_tunnel) std::swap(from, to);
        if (((address ^ from) & mask) == 0) return (to & mask) | (address & ~mask);
    }
    return address;
}

/// Rewrites an IPv4 header whose address at `near` is on this side of the tunnel. Returns what that added to its sum.
Sum nat_header(std::uint8_t* header, std::size_t near, std::span<const NatRule> rules, Heading heading) {
    Sum change = 0;
    for (const std::size_t field : {ipv4::source, ipv4::destination}) {
        const std::uint32_t before = load32(header + field);
        const std::uint32_t after =
            nat_address(before, rules, field == near ? NatRule::Kind::snat : NatRule::Kind::dnat, heading);
        if (after == before) continue;
        store32(header + field, after);
        change += negated(before) + after;
    }
    if (change != 0) adjust_checksum(header + ipv4::checksum, change);
    return change;
}

bool quotes_a_packet(const IpPacket& packet) {
    const Bytes message = packet.payload();
    if (!packet.starts_with(icmp::protocol) || message.size() < icmp::header_size + ipv4::header_size) return false;
    return message[0] == icmp::unreachable || message[0] == icmp::time_exceeded ||
           message[0] == icmp::parameter_problem;
}

}  // namespace

void clamp_mss(const IpPacket& packet, std::size_t largest_packet) {
    if (!is_tcp_syn(packet)) return;
    const std::size_t headers = (packet.is_v4() ? ipv4::header_size : ipv6::header_size) + tcp::header_size;
    const std::size_t mss = std::max(largest_packet, headers + tcp::smallest_mss) - headers;

    const MutableBytes header = packet.payload().first(tcp::size_of_header(packet.payload()));
    std::size_t at = tcp::header_size;
    while (at + 1 < header.size() && header[at] != tcp_option_end) {
        if (header[at] == tcp_option_nop) {
            ++at;
            continue;
        }
        const std::size_t size = header[at + 1];
        if (size < 2 || at + size > header.size()) return;
        if (header[at] == tcp_option_mss && size == mss_option_size) lower_mss_at(header, at + 2, mss);
        at += size;
    }
}

bool mark_congestion(const IpPacket& packet) {
    std::uint8_t* header = packet.header().data();
    const std::uint16_t ecn_bits = packet.is_v4() ? 0x03 : 0x30;
    const std::uint16_t before = load16(header);
    if ((before & ecn_bits) == 0) return false;
    store16(header, before | ecn_bits);
    if (packet.is_v4()) adjust_checksum(header + ipv4::checksum, negated(before) + load16(header));
    return true;
}

void translate_addresses(const IpPacket& packet, std::span<const NatRule> rules, Heading heading) {
    if (!packet.is_v4()) return;
    const bool leaving = heading == Heading::into_tunnel;
    const MutableBytes payload = packet.payload();
    // The quoted packet went the other way. Its addresses and its header checksum change by opposite amounts, so the
    // ICMP checksum stays right.
    if (quotes_a_packet(packet)) {
        nat_header(&payload[icmp::header_size], leaving ? ipv4::destination : ipv4::source, rules, heading);
    }

    const Sum change = nat_header(packet.header().data(), leaving ? ipv4::source : ipv4::destination, rules, heading);
    if (change == 0) return;
    if (packet.starts_with(tcp::protocol) && payload.size() >= tcp::checksum + 2) {
        adjust_checksum(&payload[tcp::checksum], change);
    } else if (packet.starts_with(udp::protocol) && payload.size() >= udp::header_size) {
        const std::uint16_t checksum = load16(&payload[udp::checksum]);
        if (checksum != 0) store16(&payload[udp::checksum], udp_checksum_for(negated(checksum) + change));
    }
}

}  // namespace vpn
