#pragma once

#include <string>
#include <vector>

#include "core/base/host.hpp"
#include "platform/net/links.hpp"
#include "platform/net/routing.hpp"

namespace vpn::platform {

/// What planning needs to know of the host.
struct RoutingFacts {
    std::uint32_t id = 0;  ///< the first of this tunnel's rule priorities and tables
    std::vector<std::uint32_t> outer_marks;
    int device = 0;
    bool tap = false;
    bool isolated = false;  ///< the namespace has no other way out, so the main table will do
    std::vector<LinkAddress> addresses;
    std::vector<KernelRoute> host_routes;
    std::vector<IpAddress> dns_servers;
};

struct RoutePlan {
    std::vector<KernelRoute> routes;
    std::vector<RoutingRule> rules;  ///< in an order in which they can be added without a leak or a loop
    std::vector<std::string> problems;
};

/// Ordinary routes go in the main table. A full tunnel, or a route that would swallow the tunnel's own packets,
/// gets these rules, which nothing in the main table can override:
///
///     id+0  packets of this and earlier tunnels' sockets   jump to id+4
///     id+1  everything                                     table id+1: the tunnel's own networks and DNS servers
///     id+2  to a private range                             the main table's routes inside that range
///     id+3  everything                                     table id+3: into the tunnel, or else unreachable
///     id+4  (nothing: on to older tunnels' rules, and the main table)
RoutePlan plan_routes(const Routes& wanted, const RoutingFacts& facts);

/// The one that the kernel would prefer.
std::optional<KernelRoute> best_default_route(const std::vector<KernelRoute>& routes, Family family, int except_device);

}  // namespace vpn::platform
