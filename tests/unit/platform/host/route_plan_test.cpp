#include "platform/host/route_plan.hpp"

#include "tests/unit/platform/host/support.hpp"

namespace vpn::platform {
namespace {

using test::ip;
using test::net;

constexpr int planned_lan = 2;
constexpr int planned_tunnel = 9;
constexpr std::uint32_t planned_mark = 100;

RoutingFacts laptop_facts() {
    return {.id = 100,
            .outer_marks = {planned_mark},
            .device = planned_tunnel,
            .addresses = {{planned_lan, {net("192.168.1.5/24")}}, {planned_tunnel, {net("10.8.0.2/24")}}},
            .host_routes = {{.destination = net("0.0.0.0/0"), .device = planned_lan, .gateway = ip("192.168.1.1")},
                            {.destination = net("::/0"), .device = planned_lan, .gateway = ip("fe80::1")},
                            {.destination = net("192.168.1.0/24"), .device = planned_lan},
                            {.destination = net("10.8.0.0/24"), .device = planned_tunnel}}};
}

/// Follows a plan as the kernel would.
struct PlannedHost {
    PlannedHost(const Routes& wanted, const RoutingFacts& facts = laptop_facts()) : plan{plan_routes(wanted, facts)} {
        plan.routes.insert(plan.routes.end(), facts.host_routes.begin(), facts.host_routes.end());
        plan.rules.push_back({net("0.0.0.0/0"), 32766, RoutingRule::Action::look_up, main_table});
        plan.rules.push_back({net("::/0"), 32766, RoutingRule::Action::look_up, main_table});
        std::stable_sort(plan.rules.begin(), plan.rules.end(),
                         [](auto& a, auto& b) { return a.priority < b.priority; });
    }

    [[nodiscard]] const KernelRoute* look_up(std::uint32_t table, const IpAddress& address) const {
        const KernelRoute* best = nullptr;
        for (const KernelRoute& route : plan.routes) {
            if (route.table != table || !route.destination.contains(address)) continue;
            if (!best ||
                std::pair{route.destination.prefix, best->metric} > std::pair{best->destination.prefix, route.metric})
                best = &route;
        }
        return best;
    }

    /// 0 if unreachable.
    [[nodiscard]] int device_for(std::string_view address, std::uint32_t mark = 0) const {
        std::uint32_t from = 0;
        for (const RoutingRule& rule : plan.rules) {
            if (rule.priority < from || !rule.destination.contains(ip(address)) || (rule.mark && rule.mark != mark))
                continue;
            if (rule.action == RoutingRule::Action::jump) from = rule.target;
            const KernelRoute* route =
                rule.action == RoutingRule::Action::look_up ? look_up(rule.target, ip(address)) : nullptr;
            if (route && route->kind != KernelRoute::Kind::next_rule &&
                route->destination.prefix >= rule.destination.prefix)
                return route->device;
        }
        return 0;
    }

    RoutePlan plan;
};

}  // namespace

TEST_CASE("plain routes need no rules") {
    const RoutePlan plan = plan_routes({.routes = {{net("172.20.0.0/16")}}}, laptop_facts());
    CHECK(plan.rules.empty());
    CHECK(plan.routes == std::vector<KernelRoute>{{.destination = net("172.20.0.0/16"), .device = planned_tunnel}});
}

TEST_CASE("a full tunnel takes everything but the LAN and its own packets, and blocks IPv6") {
    const PlannedHost host{{.redirect_ipv4 = true}};
    CHECK(host.device_for("198.51.100.1") == planned_tunnel);
    CHECK(host.device_for("10.99.0.1") == planned_tunnel);
    CHECK(host.device_for("192.168.1.7") == planned_lan);
    CHECK(host.device_for("198.51.100.1", planned_mark) == planned_lan);
    CHECK(host.device_for("2001:db8::1") == 0);
    CHECK(host.device_for("2001:db8::1", planned_mark) == planned_lan);
    CHECK(PlannedHost{{.redirect_ipv4 = true, .block_local = true}}.device_for("192.168.1.7") == planned_tunnel);
    CHECK(PlannedHost{{.redirect_ipv6 = true}}.device_for("198.51.100.1") == planned_lan);
}

TEST_CASE("hostile routes draw out neither public addresses nor the tunnel's networks and DNS") {
    RoutingFacts facts = laptop_facts();
    facts.dns_servers = {ip("10.4.0.1")};
    for (const char* hostile : {"198.51.100.1/32", "0.0.0.0/2", "10.4.0.1/32", "10.8.0.1/32", "172.20.3.0/24"}) {
        facts.host_routes.push_back({.destination = net(hostile), .device = planned_lan});
    }
    const PlannedHost host{{.routes = {{net("172.20.0.0/16")}}, .redirect_ipv4 = true}, facts};
    for (const char* address : {"198.51.100.1", "10.99.0.1", "10.4.0.1", "10.8.0.1", "172.20.3.1"}) {
        CHECK_MESSAGE(host.device_for(address) == planned_tunnel, address);
    }
}

TEST_CASE("a wide pushed route leaves the LAN alone") {
    const PlannedHost host{{.routes = {{net("192.168.0.0/16")}}, .redirect_ipv4 = true}};
    CHECK(host.device_for("192.168.1.7") == planned_lan);
    CHECK(host.device_for("192.168.2.7") == planned_tunnel);
}

TEST_CASE("a route that covers the server does not catch the tunnel's own packets") {
    for (const char* route : {"198.51.100.0/24", "128.0.0.0/1", "0.0.0.0/0"}) {
        const PlannedHost host{{.routes = {{net(route)}}, .servers = {ip("198.51.100.1")}}};
        CHECK(host.device_for("198.51.100.1") == planned_tunnel);
        CHECK(host.device_for("198.51.100.1", planned_mark) == planned_lan);
        CHECK(host.device_for("192.168.1.7") == planned_lan);
    }
}

TEST_CASE("net_gateway takes a network out of the full tunnel") {
    const PlannedHost host{{.routes = {{net("203.0.113.0/24"), Route::Via::net_gateway}}, .redirect_ipv4 = true}};
    CHECK(host.device_for("203.0.113.9") == planned_lan);
    CHECK(host.device_for("203.0.114.9") == planned_tunnel);
}

TEST_CASE("IPv6 enters the tunnel only with an address there, and not under block-ipv6") {
    Routes wanted{.routes = {{net("fd00:9::/64")}}, .redirect_ipv4 = true, .redirect_ipv6 = true};
    CHECK(PlannedHost{wanted}.device_for("2001:db8::1") == 0);
    RoutingFacts facts = laptop_facts();
    facts.addresses.push_back({planned_tunnel, {net("fd00:8::2/64")}});
    CHECK(PlannedHost{wanted, facts}.device_for("2001:db8::1") == planned_tunnel);
    wanted.block_ipv6 = true;
    CHECK(PlannedHost{wanted, facts}.device_for("2001:db8::1") == 0);
    CHECK(PlannedHost{wanted, facts}.device_for("fd00:9::1") == 0);
}

}  // namespace vpn::platform
