#include "platform/host/route_plan.hpp"

#include "core/base/text.hpp"
#include "tests/unit/platform/host/support.hpp"

namespace vpn::platform {
namespace {

using test::ip;
using test::net;

constexpr int planned_lan = 2;
constexpr int other_vpn = 5;
constexpr int planned_tunnel = 9;
constexpr std::uint32_t planned_table = 100;

ListedRoute by_router(std::string_view destination, RouteOrigin origin = RouteOrigin::network,
                      std::uint32_t metric = 100) {
    return {{.destination = net(destination), .device = planned_lan, .gateway = ip("192.168.1.1"), .metric = metric},
            origin};
}

void join_network(RoutingFacts& facts, int device, std::string_view address) {
    facts.addresses.push_back({device, {net(address)}});
    facts.host_routes.push_back({{.destination = net(address).base(), .device = device}, RouteOrigin::network});
    if (device == planned_tunnel) facts.own_subnets.insert(net(address).base());
}

RoutingFacts laptop_facts(const std::vector<ListedRoute>& more = {}) {
    RoutingFacts facts{.table = planned_table,
                       .device = planned_tunnel,
                       .owns_addresses = true,
                       .host_routes = more,
                       .other_tunnels = {other_vpn}};
    facts.host_routes.push_back(by_router("0.0.0.0/0"));
    facts.host_routes.push_back({{.destination = net("::/0"), .device = planned_lan, .gateway = ip("fe80::1")}});
    join_network(facts, planned_lan, "192.168.1.5/24");
    join_network(facts, planned_tunnel, "10.8.0.2/24");
    return facts;
}

/// Follows a plan as the kernel would.
struct PlannedHost {
    PlannedHost(const Routes& wanted, const RoutingFacts& facts = laptop_facts())
        : plan{plan_routes(wanted, facts)},
          said{join(plan.problems, "\n")},
          all{facts.host_routes.begin(), facts.host_routes.end()} {
        all.insert(all.end(), plan.routes.begin(), plan.routes.end());
    }

    [[nodiscard]] KernelRoute look_up(std::uint32_t table, std::string_view address) const {
        KernelRoute best{.destination = {.prefix = -1}, .kind = KernelRoute::Kind::next_rule};
        for (const KernelRoute& route : all) {
            if (route.table != table || !route.destination.contains(ip(address))) continue;
            if (std::pair{route.destination.prefix, best.metric} > std::pair{best.destination.prefix, route.metric})
                best = route;
        }
        return best;
    }

    /// 0 if unreachable.
    [[nodiscard]] int device_for(std::string_view address) const {
        const KernelRoute own = look_up(planned_table, address);
        return (own.kind == KernelRoute::Kind::next_rule ? look_up(main_table, address) : own).device;
    }

    [[nodiscard]] bool says(std::string_view words) const { return said.find(words) != std::string::npos; }

    RoutePlan plan;
    std::string said;
    std::vector<KernelRoute> all;
};

}  // namespace

TEST_CASE("a chosen table has the routes alone, lets the tunnel's own packets out, and holds when the device goes") {
    using Kind = KernelRoute::Kind;
    constexpr std::uint32_t chosen = 7;
    RoutingFacts facts = laptop_facts();
    facts.chosen_table = chosen;
    facts.peers = {ip("203.0.113.9")};
    const Routes wanted{.routes = {{net("172.20.0.0/16"), Route::Via::tunnel, {}, 5},
                                   {net("203.0.113.9/32")},
                                   {net("198.51.100.0/24"), Route::Via::net_gateway},
                                   {net("192.168.1.0/24"), Route::Via::net_gateway}},
                        .redirect_ipv4 = true};
    const PlannedHost host{wanted, facts};
    CHECK_FALSE(host.plan.is_full);
    CHECK(host.says("only what your rules send to table 7"));
    for (const char* address : {"172.20.0.1", "8.8.8.8", "200.0.0.1"}) {
        CHECK(host.device_for(address) == planned_lan);
        CHECK(host.look_up(chosen, address).device == planned_tunnel);
    }
    CHECK(host.look_up(chosen, "172.20.0.1").metric == 5);
    CHECK(host.look_up(chosen, "198.51.100.1").gateway == ip("192.168.1.1"));
    for (const char* address : {"203.0.113.9", "192.168.1.7"})
        CHECK(host.look_up(chosen, address).kind == Kind::next_rule);

    facts.is_held = true;
    CHECK(PlannedHost{wanted, facts}.look_up(chosen, "172.20.0.1").kind == Kind::unreachable);
}

TEST_CASE("a plain route is in the main table too, and names its gateway if the kernel would take that") {
    Routes wanted{.routes = {{net("172.20.0.0/16")}}, .gateway_ipv4 = ip("10.8.0.1")};
    CHECK(PlannedHost{wanted}.look_up(main_table, "172.20.0.1") ==
          KernelRoute{.destination = net("172.20.0.0/16"), .device = planned_tunnel, .gateway = ip("10.8.0.1")});
    for (const char* odd : {"10.8.0.2", "10.8.0.255", "10.9.0.1", "0.0.0.0"}) {
        wanted.gateway_ipv4 = ip(odd);
        CHECK(PlannedHost{wanted}.look_up(main_table, "172.20.0.1") ==
              KernelRoute{.destination = net("172.20.0.0/16"), .device = planned_tunnel});
    }
}

TEST_CASE("a full tunnel takes everything but the LAN, and blocks IPv6") {
    for (const Routes& wanted : {Routes{.redirect_ipv4 = true}, Routes{.routes = {{net("0.0.0.0/0")}}},
                                 Routes{.routes = {{net("0.0.0.0/1")}, {net("128.0.0.0/1")}}}}) {
        const PlannedHost host{wanted};
        CHECK(host.plan.is_full);
        CHECK(host.device_for("198.51.100.1") == planned_tunnel);
        CHECK(host.device_for("10.99.0.1") == planned_tunnel);
        CHECK(host.device_for("192.168.1.7") == planned_lan);
        CHECK(host.device_for("2001:db8::1") == 0);
        CHECK(host.device_for("fe80::1") == planned_lan);
        CHECK(host.look_up(main_table, "198.51.100.1").device == planned_lan);
        CHECK(host.said == "");
    }
    CHECK(PlannedHost{{.redirect_ipv4 = true, .block_local = true}}.device_for("192.168.1.7") == planned_tunnel);
    CHECK(PlannedHost{{.redirect_ipv6 = true}}.device_for("198.51.100.1") == planned_lan);
    CHECK(PlannedHost{{.routes = {{net("0.0.0.0/1")}}}}.device_for("2001:db8::1") == planned_lan);
}

TEST_CASE("hostile routes draw out neither public addresses nor the tunnel's networks and DNS") {
    RoutingFacts facts = laptop_facts();
    facts.dns_servers = {ip("10.4.0.1")};
    for (const char* hostile :
         {"198.51.100.1/32", "0.0.0.0/2", "10.4.0.1/32", "10.8.0.1/32", "172.20.3.0/24", "172.20.0.0/16"}) {
        facts.host_routes.push_back(by_router(hostile, RouteOrigin::unknown, 0));
    }
    const PlannedHost full{{.routes = {{net("172.20.0.0/16")}}, .redirect_ipv4 = true}, facts};
    for (const char* address : {"198.51.100.1", "10.99.0.1", "10.4.0.1", "10.8.0.1", "172.20.3.1"}) {
        CHECK_MESSAGE(full.device_for(address) == planned_tunnel, address);
    }
    CHECK(full.says("'route 198.51.100.1 255.255.255.255 net_gateway'"));
    const PlannedHost split{{.routes = {{.destination = net("172.20.0.0/16"), .metric = 500}}}, facts};
    for (const char* address : {"10.8.0.1", "172.20.3.1", "172.20.9.1"})
        CHECK_MESSAGE(split.device_for(address) == planned_tunnel, address);
    CHECK(split.device_for("10.4.0.1") == planned_lan);
}

TEST_CASE("the administrator's routes and other VPNs' win, unless they are default routes or have a worse metric") {
    const RouteOrigin admin = RouteOrigin::administrator;
    const PlannedHost host{
        {.routes = {{.destination = net("172.20.0.0/16"), .metric = 50},
                    {.destination = net("172.21.0.0/16"), .metric = 50}},
         .redirect_ipv4 = true},
        laptop_facts({by_router("198.51.100.0/24", admin),
                      by_router("0.0.0.0/0", admin, 0),
                      by_router("0.0.0.0/1", admin),
                      by_router("172.20.0.0/16", admin, 40),
                      by_router("172.21.0.0/16", admin, 60),
                      {{.destination = net("100.96.0.0/24"), .device = other_vpn}},
                      {{.destination = net("203.0.113.0/24"), .kind = KernelRoute::Kind::unreachable}}})};
    CHECK(host.device_for("198.51.100.1") == planned_lan);
    CHECK(host.device_for("100.96.0.1") == other_vpn);
    CHECK(host.device_for("203.0.113.1") == 0);
    CHECK(host.device_for("172.20.0.1") == planned_lan);
    CHECK(host.device_for("172.21.0.1") == planned_tunnel);
    CHECK(host.device_for("1.2.3.4") == planned_tunnel);
    CHECK(host.said == "");
}

TEST_CASE("the unreachable route of a delegated prefix opens no way for the routes inside it") {
    RoutingFacts facts = laptop_facts(
        {{{.destination = net("2001:db8:5::/48"), .kind = KernelRoute::Kind::unreachable}, RouteOrigin::network},
         {{.destination = net("2001:db8:5::/49"), .device = planned_lan}, RouteOrigin::network}});
    for (const int device : {planned_tunnel, 0}) {
        facts.device = device;
        CHECK(PlannedHost{{.redirect_ipv4 = true}, facts}.device_for("2001:db8:5::1") == 0);
    }
}

TEST_CASE("a route into the tunnel, from a script or a tap device's DHCP, opens no way for the local network's") {
    for (const RouteOrigin origin : {RouteOrigin::administrator, RouteOrigin::network}) {
        const auto inward = [&](std::string_view destination) {
            return ListedRoute{
                {.destination = net(destination), .device = planned_tunnel, .gateway = ip("10.8.0.9"), .metric = 200},
                origin};
        };
        RoutingFacts facts = laptop_facts({inward("172.20.0.0/16"), by_router("172.20.3.0/24"), inward("172.21.0.0/16"),
                                           by_router("172.21.0.0/16"), inward("10.4.0.1/32")});
        facts.tap = true;
        const PlannedHost host{{.redirect_ipv4 = true}, facts};
        for (const char* address : {"172.20.0.1", "172.20.3.1", "172.21.0.1", "10.4.0.1"})
            CHECK_MESSAGE(host.device_for(address) == planned_tunnel, address);
        CHECK(host.look_up(planned_table, "172.20.3.1").gateway == ip("10.8.0.9"));
        CHECK(host.plan.bypassed.empty());
        // What a server gives, it can take back, or let expire without a word.
        CHECK(host.plan.takes(ip("172.20.0.1")) == (origin == RouteOrigin::network));
    }
}

TEST_CASE("a full tunnel's DNS server is left to a static route only if that names it alone") {
    RoutingFacts facts = laptop_facts(
        {by_router("172.16.0.0/12", RouteOrigin::administrator), by_router("10.9.9.9/32", RouteOrigin::administrator)});
    facts.dns_servers = {ip("172.16.0.53"), ip("10.9.9.9")};
    const PlannedHost host{{.redirect_ipv4 = true}, facts};
    CHECK(host.device_for("172.16.0.53") == planned_tunnel);
    CHECK(host.device_for("10.9.9.9") == planned_lan);
    CHECK(host.plan.bypassed == std::set{net("10.9.9.9/32")});
}

TEST_CASE("a pushed default route loses to one with a better metric") {
    for (const std::uint32_t metric : {100U, 101U}) {
        const PlannedHost host{{.routes = {{.destination = net("0.0.0.0/0"), .metric = metric}}}};
        CHECK(host.device_for("198.51.100.1") == (metric == 100 ? planned_tunnel : planned_lan));
        CHECK(host.plan.is_full == (metric == 100));
    }
}

TEST_CASE("a lease inside a pushed route loses on a full tunnel, and on a split one keeps all but the DNS server") {
    RoutingFacts facts = laptop_facts();
    facts.dns_servers = {ip("192.168.1.53")};
    for (const char* route : {"192.168.0.0/16", "192.168.1.0/24"}) {
        const PlannedHost full{{.routes = {{net(route)}}, .redirect_ipv4 = true}, facts};
        CHECK(full.device_for("192.168.1.7") == planned_tunnel);
        CHECK(full.says("local network 192.168.1.0/24; to keep it, add 'route 192.168.1.0 255.255.255.0 net_gateway'"));
        const PlannedHost split{{.routes = {{net(route)}}}, facts};
        CHECK(split.device_for("192.168.1.7") == planned_lan);
        CHECK(split.device_for("192.168.1.53") == planned_tunnel);
        CHECK(split.says("192.168.1.0/24 is both a route"));
    }
}

TEST_CASE("a route that covers the server does not catch the tunnel's own packets") {
    RoutingFacts facts = laptop_facts();
    facts.servers = {ip("198.51.100.1")};
    for (const char* route : {"198.51.100.0/24", "128.0.0.0/1", "0.0.0.0/0"}) {
        const PlannedHost host{{.routes = {{net(route)}}}, facts};
        CHECK(host.device_for("198.51.100.1") == planned_tunnel);
        CHECK(host.look_up(main_table, "198.51.100.1").device == planned_lan);
        CHECK(host.device_for("192.168.1.7") == planned_lan);
    }
}

TEST_CASE("net_gateway takes a network out of the full tunnel, by the host's own route if it has one") {
    RoutingFacts facts = laptop_facts();
    join_network(facts, 3, "100.64.7.1/24");
    const PlannedHost host{
        {.routes = {{net("203.0.113.0/24"), Route::Via::net_gateway}, {net("100.64.7.0/24"), Route::Via::net_gateway}},
         .redirect_ipv4 = true},
        facts};
    CHECK(host.device_for("203.0.113.9") == planned_lan);
    CHECK(host.device_for("203.0.114.9") == planned_tunnel);
    CHECK(host.device_for("100.64.7.2") == 3);
    CHECK(host.said == "");
}

TEST_CASE("IPv6 enters the tunnel only with an address there, and not under block-ipv6") {
    Routes wanted{.routes = {{net("fd00:9::/64")}}, .redirect_ipv4 = true, .redirect_ipv6 = true};
    CHECK(PlannedHost{wanted}.device_for("2001:db8::1") == 0);
    RoutingFacts facts = laptop_facts();
    join_network(facts, planned_tunnel, "fd00:8::2/64");
    CHECK(PlannedHost{wanted, facts}.device_for("2001:db8::1") == planned_tunnel);
    wanted.block_ipv6 = true;
    CHECK(PlannedHost{wanted, facts}.device_for("2001:db8::1") == 0);
    CHECK(PlannedHost{wanted, facts}.device_for("fd00:9::1") == 0);
}

TEST_CASE("without its device, a tunnel's networks are unreachable") {
    RoutingFacts facts = laptop_facts();
    facts.device = 0;
    facts.is_held = true;
    const PlannedHost host{{.routes = {{net("172.20.0.0/16")}}}, facts};
    CHECK(host.device_for("172.20.0.1") == 0);
    CHECK(host.device_for("198.51.100.1") == planned_lan);
}

TEST_CASE("a flood of routes from the local network fills no log") {
    std::vector<ListedRoute> flood;
    for (int number = 0; number < 250; ++number) flood.push_back(by_router("198.51.100." + std::to_string(number)));
    CHECK(PlannedHost{{.redirect_ipv4 = true}, laptop_facts(flood)}.plan.problems.size() == 33);
}

}  // namespace vpn::platform
