#include "core/tunnel/device_plan.hpp"

#include <doctest/doctest.h>

#include "app/tunnel/setup.hpp"
#include "core/config/syntax/tokenisers.hpp"

using namespace vpn;
using namespace vpn::app;

namespace {

/// Every file holds `content`, but none is called `missing`.
Config planned_config(const std::string& flags, const std::string& content = "", const std::string& missing = "?") {
    const auto read = [&](const std::string& path) {
        if (path.ends_with("/" + missing)) throw Error{"there is no such file", ""};
        return crypto::SecretText{std::string_view{content}};
    };
    const FileReader files{"/work", read, {}};
    return ConfigSource{split_words("--secret key --cipher none --dev tun " + flags)}.load(files);
}

DevicePlan plan_of(const std::string& flags) {
    const std::vector two{*IpAddress::parse("203.0.113.1"), *IpAddress::parse("203.0.113.2")};
    return plan_device(planned_config("--ifconfig 10.8.0.2 10.8.0.1 " + flags), {},
                       {IpAddress::parse("192.168.1.1"), std::nullopt, {{"two.test", two}}});
}

std::string planned_variable(const DevicePlan& plan, std::string_view name) {
    const auto found = std::ranges::find_if(plan.route_variables, [&](const auto& each) { return each.first == name; });
    return found == plan.route_variables.end() ? "unset" : found->second;
}

}  // namespace

TEST_CASE("a route goes by the tunnel, around it, or by the gateway that it names") {
    using Via = Route::Via;
    const DevicePlan plan = plan_of(
        "--route 10.1.0.0 255.255.0.0 --route 10.2.0.0 255.255.0.0 10.8.0.1 --route 10.3.0.0 255.255.0.0 net_gateway "
        "--route 10.4.0.0 255.255.0.0 192.168.1.9");
    std::vector<Via> ways;
    for (const Route& route : plan.routes.routes) ways.push_back(route.via);
    CHECK(ways == std::vector{Via::tunnel, Via::tunnel, Via::net_gateway, Via::gateway});
    CHECK(planned_variable(plan, "route_gateway_1") == "10.8.0.1");
    CHECK(planned_variable(plan, "route_gateway_3") == "192.168.1.1");
}

TEST_CASE("a name gives a route to each of its addresses, and one that is unknown leaves no gap in the numbering") {
    const DevicePlan plan = plan_of("--route none.test --route remote_host --route two.test");
    CHECK(plan.routes.routes.size() == 2);
    CHECK(planned_variable(plan, "route_network_1") == "203.0.113.1");
    CHECK(planned_variable(plan, "route_network_2") == "203.0.113.2");
}

TEST_CASE("NAT covers the peer and what is routed to it, and nothing else") {
    const DevicePlan plan = plan_of("--nat --route 10.1.0.0 255.255.0.0 --route 10.3.0.0 255.255.0.0 net_gateway");
    CHECK(plan.nat == std::vector{*Network::parse("10.8.0.1"), *Network::parse("10.1.0.0/16")});
    CHECK(plan_of("").nat.empty());
}

TEST_CASE("the helper is allowed only what the configuration needs") {
    const platform::Policy plain = policy_for(planned_config("--lport 4000 --writepid /run/pid"));
    CHECK(plain.writable_files.empty());
    CHECK_FALSE(plain.nat);
    CHECK_FALSE(plain.kill_switch);
    CHECK(plain.scripts.empty());
    CHECK(plain.ports == std::vector<std::uint16_t>{4000});
    CHECK(plain.readable_files == std::vector<std::string>{"/work/key"});
}

TEST_CASE("DNS is left to an up script only if the script deals with it") {
    const auto sets_dns = [](const std::string& command, const std::string& content, const std::string& missing = "?") {
        return policy_for(planned_config("--script-security 2 --up " + command, content, missing)).dns;
    };
    CHECK(sets_dns("/etc/up", "#!/bin/sh\nlogger up"));
    CHECK(sets_dns("/bin/busybox", "\177ELF /etc/resolv.conf"));
    CHECK(sets_dns("/etc/update-resolv-conf --dns-updown force", ""));
    CHECK_FALSE(sets_dns("/etc/update-resolv-conf", ""));
    CHECK_FALSE(sets_dns("/etc/up", "#!/bin/sh\nresolvectl dns $dev 10.8.0.1"));
    CHECK_FALSE(sets_dns("/usr/lib/helper", "\177ELF foreign_option_%d"));
    CHECK(sets_dns("/etc/up", "#!/bin/sh\n  # leaves resolv.conf alone\nlogger up"));
    CHECK(sets_dns("/etc/up", "echo $foreign_option_1 | resolvconf -a $dev", "resolvconf"));
    CHECK(sets_dns("/etc/up", "resolvectl dns $dev 10.8.0.1", "resolvectl"));
    CHECK_FALSE(sets_dns("/etc/up", "resolvconf -a $dev || echo nameserver 10.8.0.1 >/etc/resolv.conf", "resolvconf"));
}

TEST_CASE("a routed domain of . sends every name through the tunnel") {
    const std::string split = "--dhcp-option DNS 10.8.0.1 --dhcp-option DOMAIN-ROUTE corp.test";
    CHECK(plan_of(split).dns.routed_domains == std::vector<std::string>{"corp.test"});
    CHECK(plan_of(split + " --dhcp-option DOMAIN-ROUTE .").dns.routed_domains.empty());
    CHECK(plan_of(split + " --dhcp-option DOMAIN ~.").dns == plan_of("--dhcp-option DNS 10.8.0.1").dns);
    CHECK(plan_of("--dhcp-option DNS 10.8.0.1 --dhcp-option DOMAIN ~corp.test").dns == plan_of(split).dns);
}

TEST_CASE("the host is offered every DNS server, by priority, and those of dhcp-option last") {
    const DnsSettings dns =
        plan_of(
            "--dhcp-option DNS 10.0.0.3 --dns server 7 address 10.0.0.2 --dns server 7 resolve-domains . "
            "--dns server 5 dnssec yes --dns server 1 address 10.0.0.1 --dns server 1 transport DoT --dns server 1 "
            "resolve-domains corp.test")
            .dns;
    const std::vector all{*Endpoint::parse("10.0.0.1:53"), *Endpoint::parse("10.0.0.2:53"),
                          *Endpoint::parse("10.0.0.3:53")};
    CHECK(dns.servers == all);
    CHECK(dns.choices ==
          std::vector<DnsChoice>{{{all[0]}, {"corp.test"}, {.transport = "DoT"}}, {{all[1]}}, {{all[2]}}});

    std::string many;
    for (int number = 0; number < 100; ++number)
        many += " --dns server " + std::to_string(number) + " address ::1 ::2 ::3";
    CHECK(plan_of(many).dns.servers.size() == 255);
}

TEST_CASE("route-metric is the metric of routes that name none, and redirect-private redirects nothing") {
    const DevicePlan plan =
        plan_of("--route-metric 7 --redirect-private --route 10.1.0.0/16 --route 10.2.0.0/16 vpn_gateway 9");
    CHECK(plan.routes.routes.at(0).metric == 7);
    CHECK(plan.routes.routes.at(1).metric == 9);
    CHECK_FALSE(plan.routes.redirect_ipv4);
}
