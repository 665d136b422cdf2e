#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/base/host.hpp"
#include "platform/net/links.hpp"
#include "platform/net/routing.hpp"

namespace vpn::platform {

/// What planning needs to know of the host.
struct RoutingFacts {
    std::uint32_t table = 0;         ///< the tunnel's own
    std::uint32_t chosen_table = 0;  ///< route-table, or 0
    int device = 0;                  ///< 0 while there is none
    bool tap = false;
    bool is_held = false;   ///< the routes are those of a former device, and only keep their traffic in
    bool isolated = false;  ///< the namespace has no other way out, so the main table will do
    std::set<Network> own_subnets;
    bool owns_addresses = false;  ///< and so their subnets' routes
    std::vector<LinkAddress> addresses;
    /// The main table, but for this tunnel's routes, and earlier tunnels' networks. What its scripts added has the
    /// administrator as its origin.
    std::vector<ListedRoute> host_routes;
    std::set<int> other_tunnels;  ///< their devices
    std::vector<IpAddress> dns_servers;
    std::vector<IpAddress> servers;  ///< where the tunnel's own packets go
    std::vector<IpAddress> peers;    ///< those of them that are not name servers
};

struct RoutePlan {
    std::vector<KernelRoute> routes;  ///< in an order in which they can be added
    bool is_full = false;             ///< it takes all of IPv4
    std::set<Network> bypassed;       ///< what the user has taken out by name
    std::vector<std::string> problems;

    [[nodiscard]] bool takes(const IpAddress& address) const;
};

/// The tunnel's table is asked before the main one, so that no route from the local network can draw traffic out. It
/// has the tunnel's networks, behind each an unreachable twin for when the device is gone, and a `throw` for each route
/// of the host that is to win. The main table gets a copy of those that cannot catch the tunnel's own packets.
/// With a chosen table, the wanted routes and their twins go there alone, and the tunnel's own keeps only its subnets.
RoutePlan plan_routes(const Routes& wanted, const RoutingFacts& facts);

/// The one that the kernel would prefer, of those whose device is `suitable`.
std::optional<KernelRoute> best_default_route(
    const std::vector<ListedRoute>& routes, Family family,
    const std::function<bool(int device)>& suitable = [](int) { return true; });

/// Whether all of it is private or link-local.
bool is_private(const Network& network);
bool is_loopback(const IpAddress& address);

/// The narrowest entry of a map or set of networks that covers `inner`, or its end.
template <typename Networks>
auto find_covering(Networks& networks, Network inner) {
    for (; inner.prefix >= 0; --inner.prefix) {
        if (const auto found = networks.find(inner.base()); found != networks.end()) return found;
    }
    return networks.end();
}

}  // namespace vpn::platform
