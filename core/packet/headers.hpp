#pragma once

#include <cstring>

#include "core/packet/device_packet.hpp"

/// Sizes of packet headers, and where their fields are.
namespace vpn {

namespace ethernet {
inline constexpr std::size_t destination = 0, source = 6, type = 12;
inline constexpr std::size_t address_size = 6, header_size = 14, vlan_tag_size = 4;
inline constexpr std::uint16_t type_ipv4 = 0x0800, type_ipv6 = 0x86dd, type_vlan = 0x8100;
}  // namespace ethernet

namespace ipv4 {
inline constexpr std::size_t length = 2, id = 4, fragment = 6, protocol = 9, checksum = 10;
inline constexpr std::size_t source = 12, destination = 16, header_size = 20;
inline constexpr std::uint16_t dont_fragment = 0x4000, more_fragments = 0x2000, offset_mask = 0x1fff;
}  // namespace ipv4

namespace ipv6 {
inline constexpr std::size_t payload_length = 4, next_header = 6, source = 8, destination = 24, header_size = 40;
inline constexpr std::size_t least_mtu = 1280;
}  // namespace ipv6

namespace icmp {
inline constexpr std::uint8_t protocol = 1, echo_reply = 0, unreachable = 3, time_exceeded = 11, parameter_problem = 12;
inline constexpr std::uint8_t fragmentation_needed = 4;  ///< a code of `unreachable`
inline constexpr std::size_t checksum = 2, identifier = 4, header_size = 8;
}  // namespace icmp

namespace icmpv6 {
inline constexpr std::uint8_t protocol = 58, unreachable = 1, too_big = 2, first_informational = 128, echo_reply = 129;
}  // namespace icmpv6

namespace tcp {
inline constexpr std::uint8_t protocol = 6;
inline constexpr std::size_t sequence = 4, acknowledged = 8, data_offset = 12, flags = 13, window = 14, checksum = 16;
inline constexpr std::size_t urgent = 18, header_size = 20, max_header_size = 60;
/// The least that Linux honours. Much less would leave no room for data beside the options.
inline constexpr std::size_t smallest_mss = 48;
inline constexpr std::uint8_t fin = 0x01, syn = 0x02, rst = 0x04, psh = 0x08, ack = 0x10, urg = 0x20, cwr = 0x80;

/// The size of the header that starts the segment, options included, or 0 if it is not all there.
inline std::size_t size_of_header(Bytes segment) {
    if (segment.size() < header_size) return 0;
    const std::size_t size = (segment[data_offset] >> 4) * std::size_t{4};
    return size >= header_size && size <= segment.size() ? size : 0;
}
}  // namespace tcp

namespace udp {
inline constexpr std::uint8_t protocol = 17;
inline constexpr std::size_t destination_port = 2, length = 4, checksum = 6, header_size = 8;
}  // namespace udp

inline constexpr std::size_t max_ip_packet = 65535;

/// Linux's virtio_net_hdr, in the processor's byte order.
struct VnetHeader {
    static constexpr std::uint8_t needs_checksum = 1;
    static constexpr std::uint8_t gso_none = 0, gso_tcp4 = 1, gso_tcp6 = 4, gso_udp = 5, gso_ecn = 0x80;

    std::uint8_t flags = 0;
    std::uint8_t gso_type = gso_none;
    std::uint16_t header_size = 0;
    std::uint16_t segment_size = 0;
    std::uint16_t checksum_start = 0;
    std::uint16_t checksum_offset = 0;

    static VnetHeader load(const std::uint8_t* at) {
        VnetHeader header;
        std::memcpy(&header, at, sizeof header);
        return header;
    }
    void store(std::uint8_t* at) const { std::memcpy(at, this, sizeof *this); }
};
static_assert(sizeof(VnetHeader) == vnet_header_size);

}  // namespace vpn
