#include "core/packet/unreachable.hpp"

#include "core/packet/checksum.hpp"

namespace vpn {

Bytes write_no_route(const IpPacket& refused, const IpAddress& source, UnreachableBuffer& out) {
    const bool is_error = refused.protocol() == icmpv6::protocol &&
                          (refused.payload().empty() || refused.payload()[0] < icmpv6::first_informational);
    if (is_error || refused.is_multicast() || refused.source().is_unspecified()) return {};

    constexpr std::size_t headers = ipv6::header_size + icmpv6::header_size;
    const Bytes quoted = refused.bytes().first(std::min(refused.bytes().size(), out.size() - headers));
    const MutableBytes packet = MutableBytes{out}.first(headers + quoted.size());
    const MutableBytes message = packet.subspan(ipv6::header_size);
    std::ranges::fill(packet.first(headers), 0);
    packet[0] = 6 << 4;
    store16(&packet[ipv6::payload_length], static_cast<std::uint16_t>(message.size()));
    packet[ipv6::next_header] = icmpv6::protocol;
    packet[ipv6::hop_limit] = 64;
    std::ranges::copy(source.octets, &packet[ipv6::source]);
    std::ranges::copy(refused.source().octets, &packet[ipv6::destination]);
    message[0] = icmpv6::unreachable;
    std::ranges::copy(quoted, &packet[headers]);
    const Sum pseudo_header = sum_header(packet.subspan(ipv6::source, 32)) + message.size() + icmpv6::protocol;
    store16(&message[icmpv6::checksum], checksum_for(pseudo_header + sum_bytes(message)));
    return packet;
}

}  // namespace vpn
