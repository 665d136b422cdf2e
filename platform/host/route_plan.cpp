#include "platform/host/route_plan.hpp"

#include "core/base/format.hpp"

namespace vpn::platform {
namespace {

enum RuleStep : std::uint32_t { outer_step, pinned_step, lan_step, catch_all_step, end_step };

constexpr std::uint32_t last_resort_metric = 0x7fffffff;

constexpr Network ipv6_link_local{{Family::v6, {0xfe, 0x80}}, 10};
constexpr std::array<Network, 6> private_ranges{{{{Family::v4, {10}}, 8},
                                                 {{Family::v4, {172, 16}}, 12},
                                                 {{Family::v4, {192, 168}}, 16},
                                                 {{Family::v4, {169, 254}}, 16},
                                                 {{Family::v6, {0xfc}}, 7},
                                                 ipv6_link_local}};
constexpr std::array<Network, 2> loopback_ranges{{{{Family::v4, {127}}, 8}, {{Family::v6}, 127}}};

bool network_covers(const Network& outer, const Network& inner) {
    return outer.prefix <= inner.prefix && outer.contains(inner.address);
}

template <typename Networks>
bool any_network_covers(const Networks& networks, const Network& inner) {
    return std::any_of(networks.begin(), networks.end(), [&](const Network& n) { return network_covers(n, inner); });
}

/// Plans one address family.
class FamilyPlanner {
public:
    FamilyPlanner(Family family, const Routes& wanted, const RoutingFacts& facts, RoutePlan& plan)
        : family_{family}, wanted_{wanted}, facts_{facts}, plan_{plan} {
        for (const LinkAddress& link : facts.addresses) {
            if (link.address.local.address.family != family) continue;
            (link.device == facts.device ? own_subnets_ : lan_subnets_).push_back(link.subnet());
        }
    }

    void plan() {
        for (const Route& route : wanted_.routes) {
            if (route.destination.address.family != family_) continue;
            route.via == Route::Via::tunnel ? plan_tunnel_route(route) : plan_bypass(route);
        }
        if (facts_.isolated) {
            if (!own_subnets_.empty()) add(into_tunnel({whole_family(family_)}, main_table));
            return;
        }
        if (is_full()) plan_full_tunnel();
        if (!needs_rules_) return;
        plan_exceptions();
        plan_rules();
    }

private:
    [[nodiscard]] bool is_v4() const { return family_ == Family::v4; }
    [[nodiscard]] bool is_full() const { return wanted_.redirect_ipv4 || (!is_v4() && wanted_.redirect_ipv6); }
    /// Without an address of its own, IPv6 would enter the tunnel from the LAN's address and get no answer.
    [[nodiscard]] bool is_blocked() const { return !is_v4() && (wanted_.block_ipv6 || own_subnets_.empty()); }
    [[nodiscard]] std::uint32_t step(RuleStep offset) const { return facts_.id + offset; }

    void add(const KernelRoute& route) {
        if (route.table != main_table) needs_rules_ = true;
        plan_.routes.push_back(route);
    }

    [[nodiscard]] KernelRoute into_tunnel(const Route& route, std::uint32_t table) const {
        const Network destination = route.destination.base();
        if (is_blocked()) return {destination, table, KernelRoute::Kind::unreachable, 0, {}, route.metric};
        const auto& usual_gateway = is_v4() ? wanted_.gateway_ipv4 : wanted_.gateway_ipv6;
        const auto gateway = !facts_.tap ? std::nullopt : route.gateway ? route.gateway : usual_gateway;
        return {destination, table, KernelRoute::Kind::unicast, facts_.device, gateway, route.metric};
    }

    [[nodiscard]] bool would_swallow_the_tunnel(const Network& destination) const {
        // A half of everything is a default route in disguise, and covers whichever server comes next.
        return destination.prefix <= 1 || std::any_of(wanted_.servers.begin(), wanted_.servers.end(),
                                                      [&](const IpAddress& at) { return destination.contains(at); });
    }

    void plan_tunnel_route(const Route& route) {
        if (is_blocked() && !wanted_.block_ipv6 && !is_full()) {
            plan_.problems.push_back(fmt::format("no route to {}: the tunnel has no IPv6 address", route.destination));
            return;
        }
        if (std::ranges::count(lan_subnets_, route.destination.base()) > 0) {
            plan_.problems.push_back(
                fmt::format("{} is both a route through the tunnel and a local network, so only one of them can be "
                            "reached; renumber one, or map it with client-nat",
                            route.destination.base()));
        }
        const bool by_rule = !facts_.isolated && would_swallow_the_tunnel(route.destination);
        add(into_tunnel(route, by_rule ? step(catch_all_step) : main_table));
        if (facts_.isolated || !is_full() || route.destination.prefix <= 1) return;
        add(into_tunnel(route, step(pinned_step)));
        pinned_.push_back(route.destination.base());
    }

    [[nodiscard]] std::optional<KernelRoute> way_to_gateway(const IpAddress& gateway) const {
        std::optional<KernelRoute> best;
        for (const KernelRoute& route : facts_.host_routes) {
            if (route.gateway || !route.destination.contains(gateway)) continue;
            if (!best || route.destination.prefix > best->destination.prefix) best = route;
        }
        if (best) best->gateway = gateway;
        return best;
    }

    void plan_bypass(const Route& route) {
        const bool named = route.via == Route::Via::gateway && route.gateway;
        const std::optional<KernelRoute> way =
            named ? way_to_gateway(*route.gateway) : best_default_route(facts_.host_routes, family_, facts_.device);
        if (way && way->device == facts_.device) return plan_tunnel_route(route);
        if (facts_.isolated) return;
        bypassed_.push_back(route.destination.base());
        if (way) {
            add({route.destination.base(), main_table, KernelRoute::Kind::unicast, way->device, way->gateway,
                 route.metric});
        } else {
            plan_.problems.push_back(fmt::format("no route to {}: {}", route.destination,
                                                 named ? route.gateway->to_string() + " is not on a local network"
                                                       : "this host has no default gateway"));
        }
    }

    void plan_full_tunnel() {
        if (is_v4() || wanted_.redirect_ipv6) add(into_tunnel({whole_family(family_)}, step(catch_all_step)));
        // Blocks IPv6, and keeps IPv4 in when the device has gone.
        add({whole_family(family_), step(catch_all_step), KernelRoute::Kind::unreachable, 0, {}, last_resort_metric});

        for (const Network& subnet : own_subnets_) {
            add({subnet, step(pinned_step), KernelRoute::Kind::unicast, facts_.device});
        }
        for (const IpAddress& server : facts_.dns_servers) {
            const Network host = Network::host(server);
            if (server.family != family_ || any_network_covers(loopback_ranges, host) ||
                any_network_covers(bypassed_, host) || any_network_covers(own_subnets_, host)) {
                continue;
            }
            add(into_tunnel({host}, step(pinned_step)));
        }
    }

    void plan_exceptions() {
        for (const Network& network : bypassed_) {
            add({network, step(pinned_step), KernelRoute::Kind::next_rule});
            add({network, step(catch_all_step), KernelRoute::Kind::next_rule});
        }
        if (wanted_.block_local) return;
        // A pushed 192.168.0.0/16 does not take away the 192.168.1.0/24 that the laptop sits on.
        for (const Network& lan : lan_subnets_) {
            const bool contested = std::find(pinned_.begin(), pinned_.end(), lan) != pinned_.end() ||
                                   any_network_covers(own_subnets_, lan);
            if (!contested && any_network_covers(private_ranges, lan) && any_network_covers(pinned_, lan)) {
                add({lan, step(pinned_step), KernelRoute::Kind::next_rule});
            }
        }
    }

    void plan_rules() {
        using enum RoutingRule::Action;
        const Network all = whole_family(family_);
        plan_.rules.push_back({all, step(end_step), nothing});
        for (const std::uint32_t mark : facts_.outer_marks) {
            plan_.rules.push_back({all, step(outer_step), jump, step(end_step), mark});
        }
        plan_.rules.push_back({all, step(pinned_step), look_up, step(pinned_step)});
        for (const Network& range : private_ranges) {
            if (range.address.family != family_ || (wanted_.block_local && range != ipv6_link_local)) continue;
            plan_.rules.push_back({range, step(lan_step), look_up, main_table});
        }
        plan_.rules.push_back({all, step(catch_all_step), look_up, step(catch_all_step)});
    }

    Family family_;
    const Routes& wanted_;
    const RoutingFacts& facts_;
    RoutePlan& plan_;
    std::vector<Network> own_subnets_;
    std::vector<Network> lan_subnets_;
    std::vector<Network> pinned_;
    std::vector<Network> bypassed_;
    bool needs_rules_ = false;
};

}  // namespace

RoutePlan plan_routes(const Routes& wanted, const RoutingFacts& facts) {
    RoutePlan plan;
    for (const Family family : {Family::v4, Family::v6}) FamilyPlanner{family, wanted, facts, plan}.plan();
    return plan;
}

std::optional<KernelRoute> best_default_route(const std::vector<KernelRoute>& routes, Family family,
                                              int except_device) {
    std::optional<KernelRoute> best;
    for (const KernelRoute& route : routes) {
        if (route.destination != whole_family(family) || route.device == except_device) continue;
        if (!best || route.metric < best->metric) best = route;
    }
    return best;
}

}  // namespace vpn::platform
