#pragma once

#include "core/packet/ip_packet.hpp"

namespace vpn {

inline bool is_tcp_syn(const IpPacket& packet) {
    return packet.starts_with(tcp::protocol) && packet.payload().size() >= tcp::header_size &&
           (packet.payload()[tcp::flags] & tcp::syn) != 0;
}

/// Lowers the MSS option of a SYN whose checksum is finished, so that the segments sent in answer make IP packets of
/// at most `largest_packet` bytes. It never raises one, and leaves any other packet alone.
void clamp_mss(const IpPacket& packet, std::size_t largest_packet);

}  // namespace vpn
