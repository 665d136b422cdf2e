#pragma once

#include "platform/host/journal.hpp"
#include "platform/host/remarks.hpp"
#include "platform/host/route_plan.hpp"
#include "platform/host/rule_plan.hpp"

namespace vpn::platform {

/// What a tunnel wants of the host's routing.
struct RoutingWishes {
    int device = 0;
    bool tap = false;
    bool is_held = false;  ///< see RoutingFacts
    bool owns_addresses = false;
    Routes routes;
    std::uint32_t chosen_table = 0;  ///< see RoutingFacts
    std::vector<IpAddress> dns_servers;
    std::vector<Endpoint> servers;       ///< the latest last
    std::vector<Endpoint> name_servers;  ///< the host's, once the tunnel has had to ask them
    decltype(RuleFacts::own_ports) own_ports;
};

/// What came of it, as far as the firewall needs to know.
struct RoutingOutcome {
    bool is_full = false;
    std::set<Network> bypassed;
    std::vector<IpAddress> own_addresses;
    std::set<int> other_tunnels;
    std::set<int> uplinks;  ///< the devices that have a default route
};

/// Compares the kernel's routes and rules with the plan for the host as it is now, and changes only what differs.
class RouteKeeper {
public:
    RouteKeeper(Journal& journal, bool isolated);

    RoutingOutcome match(const RoutingWishes& wishes);

    /// Becomes readable when read_news() should be called.
    [[nodiscard]] int watch() const { return news_.get(); }
    /// Whether match() is due. Routes that came while `scripts_ran` are taken for theirs.
    bool read_news(bool scripts_ran);

private:
    [[nodiscard]] bool is_ours(const ListedRoute& route) const;
    [[nodiscard]] bool matters(const ListedRoute& route) const;
    RoutingFacts survey(const RoutingWishes& wishes, std::set<KernelRoute>& present);
    [[nodiscard]] std::vector<OuterWay> outer_ways(const RoutingWishes& wishes, const RoutingFacts& facts,
                                                   const RoutePlan& plan) const;
    void match_routes(const std::vector<KernelRoute>& wanted, const std::set<KernelRoute>& present);
    void match_rules(Family family, const RulePlan& plan, const std::vector<ListedRule>& present);

    Journal& journal_;
    bool isolated_;
    Fd news_;
    std::set<Network> interests_;             ///< no route outside these can clash with ours
    std::vector<LinkAddress> own_addresses_;  ///< the device's, or while the routes are held, the former one's
    std::set<KernelRoute> in_host_tables_;    ///< ours, outside our own
    std::set<KernelRoute> from_scripts_;
    std::map<Family, std::size_t> copies_made_;
    Remarks remarks_;
};

/// The host's next hop when no tunnel is in the way; nothing on a point-to-point link.
std::optional<IpAddress> find_default_gateway(Family family);
/// That of IPv4 if it is another program's tun device, as under 464XLAT.
std::optional<LinkReport> find_translator();

/// The kernel was built or booted without IPv6, or it is switched off for the device.
bool means_no_ipv6(Family family, int error);

}  // namespace vpn::platform
