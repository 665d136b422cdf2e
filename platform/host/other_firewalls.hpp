#pragma once

#include <string>
#include <vector>

#include "core/base/address.hpp"

/// Our accepting a packet cannot overrule another table's dropping it, so all we can do is say which one will.
/// A made-up packet is walked through the host's nftables chains, where iptables-nft keeps its rules too. Only tests of
/// the device, the client's address and the port are understood. A rule with any other test never counts as dropping,
/// and counts as accepting only if it singles out our packet by one of those. Less is known of a caller or an answer,
/// so for those any such rule counts as accepting, unless it only asks for a connection's state.
namespace vpn::platform {

/// Not without privilege, nor where iptables-legacy filters.
bool can_read_firewalls();

// Each gives a sentence for every chain that drops such packets, with the commands that would let them through.

/// What clients in these networks send beyond the host, and the replies.
std::vector<std::string> obstacles_to_forwarding(const std::string& device, const std::vector<Network>& networks);
/// Their DNS queries to the tunnel's own address.
std::vector<std::string> obstacles_to_queries(const std::string& device, const IpAddress& address);
/// A stranger's first packet to a listening port.
std::vector<std::string> obstacles_to_callers(const std::string& uplink, Transport transport, const Endpoint& local);
/// The answers to our pings through the tunnel.
std::vector<std::string> obstacles_to_answers(const std::string& device, const IpAddress& far_end);

}  // namespace vpn::platform
