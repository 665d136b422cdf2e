// A server as its clients' way to other networks.

#include "core/server/gateway.hpp"

#include <doctest/doctest.h>

#include "core/base/text.hpp"
#include "core/tunnel/device_plan.hpp"
#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

const std::string pushed_redirect = "--push 'redirect-gateway def1' ";

std::string name_servers_of(const ClientNode& client) {
    REQUIRE(client.connected());
    std::vector<std::string> addresses;
    for (const Endpoint& server : client.host.dns.servers) addresses.push_back(server.address.to_string());
    return join(addresses, " ");
}

std::string name_servers_given(const std::string& server_flags, const std::string& client_flags,
                               Circumstances found = {}) {
    Internet internet;
    const ServerNode server{internet, tls_server + server_flags, std::move(found)};
    const ClientNode client{internet, tls_client() + client_flags};
    internet.run_for(2s);
    return name_servers_of(client);
}

std::string forwarding_needed_for(const std::string& flags) {
    std::vector<std::string> networks;
    for (const Network& network : plan_device(simulated_config(tls_server + flags), {}, {}).beyond) {
        networks.push_back(network.to_string());
    }
    return join(networks, " ");
}

}  // namespace

TEST_CASE("a gateway is the DNS server of a full tunnel that has no other") {
    CHECK(name_servers_given("--nat", "--redirect-gateway") == "10.8.0.1");
    CHECK(name_servers_given(pushed_redirect + "--nat", "") == "10.8.0.1");
    CHECK(name_servers_given(pushed_redirect + "--nat --route-delay 30", "") == "10.8.0.1");
    CHECK(name_servers_given(pushed_redirect + "--nat --push 'dhcp-option DOMAIN lan'", "") == "10.8.0.1");
}

TEST_CASE("no other client's DNS is changed by a gateway") {
    CHECK(name_servers_given("--nat --push 'route 172.16.0.0 255.255.0.0'", "") == "");
    CHECK(name_servers_given("--nat", "--redirect-gateway --dhcp-option DNS 192.0.2.53") == "192.0.2.53");
    CHECK(name_servers_given("--nat --push 'dhcp-option dns 192.0.2.53'", "--redirect-gateway") == "192.0.2.53");
    CHECK(name_servers_given("--nat --client-config-dir /ccd", "--redirect-gateway",
                             {.files = {{"/ccd/alice", "push 'dhcp-option DNS 192.0.2.53'"}}}) == "192.0.2.53");
    CHECK(pushes_name_server({"dns server 1 address 192.0.2.53"}));
    CHECK_FALSE(pushes_name_server({"dns search-domains lan", "dhcp-option DNS", ""}));
}

TEST_CASE("a server that does not answer DNS queries is not pushed as if it did") {
    CHECK(name_servers_given(pushed_redirect, "") == "");
    CHECK(name_servers_given(pushed_redirect + "--nat --dns-updown disable", "") == "");
    CHECK(name_servers_given(pushed_redirect + "--nat", "", {.has_dns_server = true}) == "");
}

TEST_CASE("the gateway's DNS server comes and goes with the reloads that call for it") {
    Internet internet;
    ServerNode server{internet, tls_server + "--nat"};
    const ClientNode client{internet, tls_client()};
    internet.run_for(2s);
    const auto after = [&](const std::string& flags) {
        CHECK(server.reload(tls_server + flags) == "");
        internet.run_for(1s);
        return name_servers_of(client);
    };
    CHECK(after(pushed_redirect + "--nat") == "10.8.0.1");
    CHECK(after(pushed_redirect + "--nat --push 'dhcp-option DOMAIN lan'") == "10.8.0.1");
    CHECK(after(pushed_redirect + "--nat --push 'dhcp-option DNS 192.0.2.53'") == "192.0.2.53");
    CHECK(after(pushed_redirect + "--nat") == "10.8.0.1");
    CHECK(after(pushed_redirect) == "");
}

TEST_CASE("only pushed routes that lead through the server and past its tunnel need forwarding") {
    CHECK(forwarding_needed_for(pushed_redirect + "--push 'route 172.16.0.0/16'") == "0.0.0.0/0 172.16.0.0/16");
    CHECK(forwarding_needed_for("--server-ipv6 fd00:8::/64 --push 'redirect-gateway !ipv4 ipv6'") == "::/0");
    CHECK(forwarding_needed_for("--route 10.1.0.0/24 --push 'route 10.1.0.0/16'") == "10.1.0.0/16");
    for (const char* flags :
         {"--nat --push redirect-gateway", "--push 'route 10.8.0.0/25'",
          "--route 10.1.0.0/16 --push 'route 10.1.0.0/16'", "--push 'route 172.16.0.0 255.255.0.0 net_gateway'",
          "--push 'route-ipv6 fd00:1::/64'", "--server-ipv6 fd00:8::/64 --push 'route-ipv6 ::/0' --push block-ipv6",
          "--push 'route nonsense 7' --push 'ifconfig nonsense'"}) {
        CHECK_MESSAGE(forwarding_needed_for(flags) == "", flags);
    }
}
