#pragma once

#include "core/packet/ip_packet.hpp"

namespace vpn {

/// The least MTU of an IPv6 link, which an error message may not exceed.
using UnreachableBuffer = std::array<std::uint8_t, 1280>;

/// Writes the ICMPv6 "no route" that answers an IPv6 packet. Empty where RFC 4443 forbids an answer.
Bytes write_no_route(const IpPacket& refused, const IpAddress& source, UnreachableBuffer& out);

}  // namespace vpn
