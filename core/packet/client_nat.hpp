#pragma once

#include <span>

#include "core/base/address.hpp"

namespace vpn {

class IpPacket;

/// `client-nat snat|dnat NETWORK MASK ALIAS`, for IPv4. On the way into the tunnel, a source (snat) or destination
/// (dnat) within `network` moves to the same place in `alias`; on the way out of it, the answer is moved back.
struct NatRule {
    enum class Kind : std::uint8_t { snat, dnat };
    Kind kind = Kind::snat;
    Network network;
    IpAddress alias;

    friend bool operator==(const NatRule&, const NatRule&) = default;
};

enum class Heading : std::uint8_t { into_tunnel, out_of_tunnel };

/// Moves each address by the first rule that matches it, and mends the checksums, which must be finished.
/// The packet that an ICMP error quotes is translated too, so that path MTU discovery works.
void translate_addresses(const IpPacket& packet, std::span<const NatRule> rules, Heading heading);

}  // namespace vpn
