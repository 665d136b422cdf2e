#include "platform/host/route_plan.hpp"

#include "core/base/format.hpp"

namespace vpn::platform {
namespace {

using RouteKind = KernelRoute::Kind;

constexpr std::uint32_t last_resort_metric = 0x7fffffff;
/// What the kernel makes of none.
constexpr std::uint32_t usual_ipv6_metric = 1024;
constexpr std::size_t most_named_routes = 32;
constexpr std::size_t most_kept_routes = 32768;

constexpr Network ipv6_link_local{{Family::v6, {0xfe, 0x80}}, 10};
constexpr std::array<Network, 6> private_ranges{{{{Family::v4, {10}}, 8},
                                                 {{Family::v4, {172, 16}}, 12},
                                                 {{Family::v4, {192, 168}}, 16},
                                                 {{Family::v4, {169, 254}}, 16},
                                                 {{Family::v6, {0xfc}}, 7},
                                                 ipv6_link_local}};

/// A half of everything is a default route in disguise.
bool is_catch_all(const Network& network) {
    return network.prefix <= 1;
}

std::string keeping_line(const Network& network) {
    if (!network.address.is_v4()) return fmt::format("route {} net_gateway", network);
    return fmt::format("route {} {} net_gateway", network.address, IpAddress::netmask(Family::v4, network.prefix));
}

/// Plans one address family, as a map of who gets each network.
class FamilyPlanner {
public:
    FamilyPlanner(Family family, const Routes& wanted, const RoutingFacts& facts, RoutePlan& plan)
        : family_{family}, wanted_{wanted}, facts_{facts}, plan_{plan} {
        for (const ListedRoute& route : facts.host_routes) {
            if (is_of_family(route.destination.address)) host_routes_.emplace(route.destination, route);
        }
        for (const Network& subnet : facts.own_subnets) {
            if (is_of_family(subnet.address)) shares_[subnet] = {Owner::own_subnet};
        }
        has_address_ = !shares_.empty();
    }

    void plan() {
        facts_.chosen_table != 0 ? plan_chosen_table() : claim_wanted();
        if (!facts_.isolated) {
            weigh_host_routes();
            pin_essentials();
            plan_way_to_servers();
        }
        plan_subnets();
        for (const auto& [destination, share] : shares_) plan_share(destination, share);
        plan_main_copies();
    }

private:
    /// `refined` is the tunnel's too, but by a route of the administrator's, which may say more than a copy would.
    enum class Owner : std::uint8_t { tunnel, own_subnet, nobody, refined, bypass, administrator, lan };

    struct Share {
        Owner owner = Owner::tunnel;
        std::optional<IpAddress> gateway;
        std::uint32_t metric = 0;

        [[nodiscard]] bool is_outside() const { return owner >= Owner::bypass; }
    };

    [[nodiscard]] bool is_v4() const { return family_ == Family::v4; }
    [[nodiscard]] bool is_of_family(const IpAddress& address) const { return address.family == family_; }
    [[nodiscard]] bool is_redirected() const { return is_v4() ? wanted_.redirect_ipv4 : wanted_.redirect_ipv6; }
    /// Without an address of its own, IPv6 would enter the tunnel from the LAN's address and get no answer.
    [[nodiscard]] bool is_blocked() const { return !is_v4() && (wanted_.block_ipv6 || !has_address_); }
    [[nodiscard]] bool carries_routes() const { return facts_.device != 0 && !facts_.is_held && !is_blocked(); }

    [[nodiscard]] bool is_inside(const Network& network) const {
        const auto share = find_covering(shares_, network);
        return share != shares_.end() && !share->second.is_outside();
    }

    [[nodiscard]] std::optional<KernelRoute> host_default() const {
        return best_default_route(facts_.host_routes, family_, [&](int device) { return device != facts_.device; });
    }

    void add(KernelRoute route) {
        if (!is_v4() && route.metric == 0) route.metric = usual_ipv6_metric;
        plan_.routes.push_back(route);
    }

    /// Names the problem, if there is one.
    bool lacks_address_for(const Network& destination) {
        if (!is_blocked() || wanted_.block_ipv6 || plan_.is_full || is_redirected()) return false;
        name(fmt::format("no route to {}: the tunnel has no IPv6 address", destination));
        return true;
    }

    void claim(const Route& route) {
        const Network destination = route.destination.base();
        if (lacks_address_for(destination)) return;
        if (const auto rival = destination.prefix == 0 ? host_default() : std::nullopt) {
            if (rival->metric < route.metric) return;
        }
        claims_.push_back(route);
        const Share share{Owner::tunnel, route.gateway, route.metric};
        Share& first = shares_.try_emplace(destination, share).first->second;
        if (first.owner == Owner::tunnel && share.metric < first.metric) first = share;
    }

    [[nodiscard]] std::optional<KernelRoute> way_to_gateway(const IpAddress& gateway) const {
        std::optional<KernelRoute> best;
        for (const auto& [destination, route] : host_routes_) {
            if (route.gateway || route.kind != RouteKind::unicast || !destination.contains(gateway)) continue;
            if (!best || destination.prefix > best->destination.prefix) best = route;
        }
        if (best) best->gateway = gateway;
        return best;
    }

    static bool names_gateway(const Route& route) {
        return route.via == Route::Via::gateway && route.gateway && !route.gateway->is_unspecified();
    }

    [[nodiscard]] std::optional<KernelRoute> way_around(const Route& route) const {
        return names_gateway(route) ? way_to_gateway(route.gateway.value()) : host_default();
    }

    [[nodiscard]] bool enters_tunnel(const Route& route) const {
        if (route.via == Route::Via::tunnel) return true;
        const std::optional<KernelRoute> way = way_around(route);
        return way && way->device == facts_.device;
    }

    /// Says whether it has added a route.
    bool route_around(const Route& route, std::uint32_t table) {
        const Network destination = route.destination.base();
        const bool named = names_gateway(route);
        if (!named && host_routes_.contains(destination)) return false;  // the host knows best how to get there
        const std::optional<KernelRoute> way = way_around(route);
        if (way) {
            add({destination, table, RouteKind::unicast, way->device, way->gateway, route.metric});
        } else {
            name(fmt::format("no route to {}: {}", destination,
                             named ? route.gateway->to_string() + " is not on a local network"
                                   : "this host has no default gateway"));
        }
        return way.has_value();
    }

    void plan_bypass(const Route& route) {
        if (facts_.isolated) return;
        shares_[route.destination.base()] = {Owner::bypass};
        plan_.bypassed.insert(route.destination.base());
        route_around(route, main_table);
    }

    /// Nothing is weighed against the host's routes here: the administrator's rules say what this table is asked.
    void plan_chosen_table() {
        const std::uint32_t table = facts_.chosen_table;
        std::vector<Route> routes = wanted_.routes;
        if (is_redirected()) {
            // In halves, which leave a default route of the administrator's in its place.
            const Network all = whole_family(family_);
            for (const IpAddress& end : {all.address, all.last()}) routes.push_back({{end, 1}});
            name(fmt::format("with route-table, redirect-gateway takes only what your rules send to table {}", table));
        }
        std::multimap<Network, Share> taken;
        std::set<Network> left_out;
        for (const Route& route : routes) {
            const Network destination = route.destination.base();
            if (!is_of_family(destination.address)) continue;
            if (!enters_tunnel(route)) {
                if (!route_around(route, table)) left_out.insert(destination);
            } else if (!lacks_address_for(destination)) {
                taken.emplace(destination, Share{Owner::tunnel, route.gateway, route.metric});
            }
        }
        // A rule may well send the tunnel's own packets here too.
        for (const IpAddress& peer : facts_.peers) {
            if (find_covering(taken, Network::host(peer)) != taken.end()) left_out.insert(Network::host(peer));
        }
        for (const Network& network : left_out) add({network, table, RouteKind::next_rule});
        for (const auto& [destination, share] : taken) {
            if (left_out.contains(destination)) continue;
            if (carries_routes()) add(into_tunnel(destination, table, share));
            add({destination, table, RouteKind::unreachable, 0, {}, last_resort_metric});
        }
    }

    void claim_wanted() {
        for (const Route& route : wanted_.routes) {
            if (is_of_family(route.destination.address)) enters_tunnel(route) ? claim(route) : plan_bypass(route);
        }
        claim_the_rest();
    }

    void claim_the_rest() {
        const Network all = whole_family(family_);
        if (is_redirected() || (facts_.isolated && has_address_)) shares_.try_emplace(all);
        if (facts_.isolated) return;
        is_full_ = plan_.is_full || (is_inside({all.address, 1}) && is_inside({all.last(), 1}));
        if (is_v4()) plan_.is_full = is_full_;
        if (is_v4()) return;
        if (is_full_) shares_.try_emplace(all, Share{Owner::nobody});
        if (is_inside(ipv6_link_local)) shares_[ipv6_link_local] = {Owner::administrator};
    }

    [[nodiscard]] bool is_trusted(const ListedRoute& route) const {
        // DHCPv6 makes a delegated prefix unreachable, and advertisements can then put routes inside it.
        if (route.kind != RouteKind::unicast) return route.origin != RouteOrigin::network;
        return route.origin == RouteOrigin::administrator || route.device == facts_.device ||
               facts_.other_tunnels.contains(route.device);
    }

    [[nodiscard]] bool is_lan(const KernelRoute& route) const {
        return !route.gateway && std::ranges::any_of(facts_.addresses, [&](const LinkAddress& link) {
            return link.device == route.device &&
                   (route.destination == link.subnet() || route.destination.contains(link.address.local.address));
        });
    }

    /// A network sorts before those inside it, which then need no entry of their own.
    void weigh_host_routes() {
        for (auto next = host_routes_.begin(); next != host_routes_.end();) {
            const auto rivals_end = host_routes_.upper_bound(next->first);
            const auto rank = [&](const auto& rival) {
                return std::pair{!is_trusted(rival.second), rival.second.metric};
            };
            const ListedRoute& route = std::ranges::min_element(next, rivals_end, {}, rank)->second;
            next = rivals_end;
            if (!is_catch_all(route.destination) && is_inside(route.destination)) weigh(route);
        }
    }

    void weigh(const ListedRoute& route) {
        const Network& network = route.destination;
        const auto [claimed, share] = *find_covering(shares_, network);
        const bool is_administrators = route.origin == RouteOrigin::administrator;
        const bool is_inward = route.kind == RouteKind::unicast && route.device == facts_.device;
        // The main table is asked there, so it is not enough to leave a loser out.
        if (share.owner == Owner::refined) shares_[network] = {Owner::tunnel, share.gateway};
        if (is_inward && !is_administrators && !(facts_.tap && route.gateway)) return;
        if (is_trusted(route)) {
            const std::uint32_t ours = is_v4() || share.metric != 0 ? share.metric : usual_ipv6_metric;
            if (claimed == network && (share.owner == Owner::own_subnet || route.metric > ours)) return;
            if (is_inward) {
                const bool refines = is_administrators && !is_contested(route);
                return keep(network, {refines ? Owner::refined : Owner::tunnel, route.gateway});
            }
            keep(network, {Owner::administrator});
            if (is_administrators && network == Network::host(network.address)) plan_.bypassed.insert(network);
        } else if (is_catch_all(claimed) && is_private(network) && !wanted_.block_local) {
            keep(network, {Owner::lan});
        } else if (is_lan(route) && !is_full_) {
            keep(network, {Owner::lan});
            name(
                fmt::format("{} is both a route through the tunnel ({}) and a local network, and stays local; "
                            "renumber one, or map it with client-nat",
                            network, claimed));
        } else if (!(wanted_.block_local && is_private(network))) {
            name(fmt::format("the tunnel overrules the {} {}; to keep it, add '{}'",
                             is_lan(route) ? "local network" : "host's route to", network, keeping_line(network)));
        }
    }

    /// Whether the kernel might prefer a route of the local network's with the same destination.
    [[nodiscard]] bool is_contested(const ListedRoute& route) const {
        const auto [first, last] = host_routes_.equal_range(route.destination);
        return std::any_of(first, last, [&](const auto& rival) {
            return !is_trusted(rival.second) && rival.second.metric <= route.metric;
        });
    }

    void keep(const Network& network, const Share& share) {
        if (++kept_ <= most_kept_routes) shares_[network] = share;
        if (kept_ == most_kept_routes + 1) {
            plan_.problems.push_back(
                fmt::format("the tunnel overrules all but {} of the host's routes", most_kept_routes));
        }
    }

    void name(std::string problem) {
        if (++named_ <= most_named_routes) plan_.problems.push_back(std::move(problem));
        if (named_ == most_named_routes + 1)
            plan_.problems.emplace_back("more routes have such problems, and are not named");
    }

    /// A LAN that stays must not be able to pose as the tunnel's gateway or name server.
    void pin_essentials() {
        std::vector<IpAddress> essentials = facts_.dns_servers;
        if (usual_gateway_ && is_on_own_link(*usual_gateway_)) essentials.push_back(*usual_gateway_);
        for (const IpAddress& address : essentials) {
            const auto share = find_covering(shares_, Network::host(address));
            if (share == shares_.end() || is_loopback(address)) continue;
            const bool is_incidental =
                is_full_ && share->second.owner == Owner::administrator && share->first != Network::host(address);
            if (share->second.owner != Owner::lan && !is_incidental) continue;
            plan_.problems.push_back(fmt::format(
                "{} is inside a network that this host routes elsewhere, but the tunnel needs it; to keep it, add '{}'",
                address, keeping_line(Network::host(address))));
            shares_[Network::host(address)] = {is_on_own_link(address) ? Owner::own_subnet : Owner::tunnel};
        }
    }

    /// A DHCP client on a tap device may have made it the host's way out.
    void plan_way_to_servers() {
        const auto best = best_default_route(facts_.host_routes, family_);
        const std::optional<KernelRoute> way = host_default();
        if (!way || !best || best->device != facts_.device) return;
        for (const IpAddress& server : facts_.servers) {
            const auto route = find_covering(host_routes_, Network::host(server));
            if (route == host_routes_.end() || route->second.destination.prefix > 0 || is_loopback(server)) continue;
            add({Network::host(server), main_table, RouteKind::unicast, way->device, way->gateway});
        }
    }

    [[nodiscard]] std::optional<IpAddress> usual_gateway() const {
        if (const auto& given = is_v4() ? wanted_.gateway_ipv4 : wanted_.gateway_ipv6) return given;
        const auto leased =
            best_default_route(facts_.host_routes, family_, [&](int device) { return device == facts_.device; });
        return leased ? leased->gateway : std::nullopt;
    }

    /// Whether the kernel would take it for a neighbour behind the device.
    [[nodiscard]] bool is_on_own_link(const IpAddress& address) const {
        const auto is_taken = [&](const LinkAddress& link) {
            const Network& local = link.address.local;
            return address == local.address ||
                   (local.prefix < 31 && (address == local.last() || address == local.base().address));
        };
        return find_covering(facts_.own_subnets, Network::host(address)) != facts_.own_subnets.end() &&
               std::ranges::none_of(facts_.addresses, is_taken);
    }

    /// A tun device has no use for a gateway, but scripts read it.
    [[nodiscard]] KernelRoute into_tunnel(const Network& destination, std::uint32_t table, const Share& share) const {
        std::optional<IpAddress> gateway = share.gateway ? share.gateway : usual_gateway_;
        if (gateway && (facts_.tap ? gateway->is_unspecified() : !is_v4() || !is_on_own_link(*gateway)))
            gateway.reset();
        return {destination, table, RouteKind::unicast, facts_.device, gateway, share.metric};
    }

    /// The kernel makes these along with the addresses, and never again.
    void plan_subnets() {
        for (const LinkAddress& link : facts_.addresses) {
            if (!facts_.owns_addresses || link.device != facts_.device || !is_of_family(link.address.local.address))
                continue;
            const auto [first, last] = host_routes_.equal_range(link.subnet());
            const bool is_there =
                std::any_of(first, last, [&](const auto& each) { return each.second.device == facts_.device; });
            if (is_there || link.subnet() == Network::host(link.address.local.address)) continue;
            plan_.routes.insert(
                plan_.routes.begin(),
                {link.subnet(), main_table, RouteKind::unicast, facts_.device, {}, is_v4() ? 0 : usual_ipv6_metric});
        }
    }

    void plan_share(const Network& destination, const Share& share) {
        if (facts_.isolated) {
            if (share.owner != Owner::tunnel) return;
            return add(carries_routes() ? into_tunnel(destination, main_table, share)
                                        : KernelRoute{destination, main_table, RouteKind::unreachable});
        }
        if (share.is_outside() || share.owner == Owner::refined)
            return add({destination, facts_.table, RouteKind::next_rule});
        if (share.owner == Owner::own_subnet && facts_.device != 0) {
            add({destination, facts_.table, RouteKind::unicast, facts_.device});
        } else if (share.owner == Owner::tunnel && carries_routes()) {
            add(into_tunnel(destination, facts_.table, {.gateway = share.gateway}));
        }
        add({destination, facts_.table, RouteKind::unreachable, 0, {}, last_resort_metric});
    }

    /// For those who read the main table, and for the host's rules that lead straight to it.
    void plan_main_copies() {
        if (facts_.isolated || !carries_routes()) return;
        for (const Route& route : claims_) {
            const Network destination = route.destination.base();
            const Owner owner = shares_.at(destination).owner;
            const auto is_caught = [&](const IpAddress& server) { return destination.contains(server); };
            if (owner != Owner::tunnel && owner != Owner::refined && owner != Owner::administrator) continue;
            if (is_catch_all(destination) || std::ranges::any_of(facts_.servers, is_caught)) continue;
            add(into_tunnel(destination, main_table, {owner, route.gateway, route.metric}));
        }
    }

    Family family_;
    const Routes& wanted_;
    const RoutingFacts& facts_;
    RoutePlan& plan_;
    std::multimap<Network, ListedRoute> host_routes_;
    std::map<Network, Share> shares_;
    std::vector<Route> claims_;
    std::optional<IpAddress> usual_gateway_ = usual_gateway();
    bool has_address_ = false;
    bool is_full_ = false;
    std::size_t kept_ = 0;
    std::size_t named_ = 0;
};

}  // namespace

RoutePlan plan_routes(const Routes& wanted, const RoutingFacts& facts) {
    RoutePlan plan;
    for (const Family family : {Family::v4, Family::v6}) FamilyPlanner{family, wanted, facts, plan}.plan();
    return plan;
}

bool RoutePlan::takes(const IpAddress& address) const {
    const KernelRoute* best = nullptr;
    for (const KernelRoute& route : routes) {
        if (route.table == main_table || !route.destination.contains(address)) continue;
        if (best == nullptr || route.destination.prefix > best->destination.prefix) best = &route;
    }
    return best != nullptr && best->kind != RouteKind::next_rule;
}

std::optional<KernelRoute> best_default_route(const std::vector<ListedRoute>& routes, Family family,
                                              const std::function<bool(int)>& suitable) {
    std::optional<KernelRoute> best;
    for (const ListedRoute& route : routes) {
        if (route.destination != whole_family(family) || route.kind != RouteKind::unicast || !suitable(route.device))
            continue;
        if (!best || route.metric < best->metric) best = route;
    }
    return best;
}

bool is_private(const Network& network) {
    return std::ranges::any_of(private_ranges, [&](const Network& range) { return range.covers(network); });
}

bool is_loopback(const IpAddress& address) {
    return Network{{Family::v4, {127}}, 8}.contains(address) || Network{{Family::v6}, 127}.contains(address);
}

}  // namespace vpn::platform
