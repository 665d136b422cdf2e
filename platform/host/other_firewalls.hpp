#pragma once

#include <string>
#include <vector>

#include "core/base/address.hpp"

/// Our accepting a packet cannot overrule another table's dropping it, so all we can do is say which one will.
/// A made-up packet is walked through the host's nftables chains, where iptables-nft keeps its rules too. Only tests of
/// the device, the client's address and the port are understood. A rule with any other test never counts as dropping,
/// and counts as accepting only if it singles out our packet by one of those.
namespace vpn::platform {

/// About what clients in these networks send beyond the host, and the replies.
void warn_of_forwarding_firewalls(const std::string& device, const std::vector<Network>& networks);
/// About their DNS queries to the tunnel's own address.
void warn_of_dns_firewalls(const std::string& device, const IpAddress& address);

}  // namespace vpn::platform
