// Where a client's access rules come from, and what the status says of a server's clients.

#include <doctest/doctest.h>

#include "tests/unit/support/packets.hpp"
#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

/// The last numbers of those of 172.16.1.1 to .4 that it reaches.
std::string hosts_reached(Internet& internet, ClientNode& client, ServerNode& server) {
    std::string reached;
    for (const int host : {1, 2, 3, 4}) {
        const std::size_t before = server.delivered;
        client.send_inner(client.address(), ip("172.16.1.0").plus(host));
        internet.run_for(200ms);
        if (server.delivered > before) reached += std::to_string(host);
    }
    return reached;
}

}  // namespace

TEST_CASE("the rules of the server, the client's file and client-connect add up, and a reload applies them at once") {
    const std::string flags = tls_server + "--client-config-dir /ccd --script-security 2 --client-connect /s ";
    Internet internet;
    ServerNode server{internet, flags + "--allow 172.16.1.1", {.script = [](const Script&) {
                          return std::pair{1ms, ScriptResult{.success = true, .output = "allow 172.16.1.3"}};
                      }}};
    server.circumstances.files["/ccd/DEFAULT"] = "allow 172.16.1.2";
    ClientNode client{internet, tls_client()};
    REQUIRE(internet.run_until([&] { return client.connected(); }, 5s));
    CHECK(hosts_reached(internet, client, server) == "123");
    CHECK(server.report().clients.at(0).traffic.dropped(Drop::denied) == 1);

    server.circumstances.files["/ccd/DEFAULT"] = "allow 172.16.1.4";
    REQUIRE(server.reload(flags) == "");
    CHECK(hosts_reached(internet, client, server) == "34");
    server.circumstances.files["/ccd/DEFAULT"] = "allow everything";
    CHECK(server.reload(flags).find("DEFAULT:1") != std::string::npos);
    CHECK(hosts_reached(internet, client, server) == "34");
    CHECK(client.count<peering::Connected>() == 1);
}

TEST_CASE("a reload gives a free client rules, and frees it again") {
    Internet internet;
    ServerNode server{internet, tls_server};
    ClientNode client{internet, tls_client()};
    REQUIRE(internet.run_until([&] { return client.connected(); }, 5s));
    CHECK(hosts_reached(internet, client, server) == "1234");
    REQUIRE(server.reload(tls_server + "--allow 172.16.1.2/31") == "");
    CHECK(hosts_reached(internet, client, server) == "23");
    REQUIRE(server.reload(tls_server) == "");
    CHECK(hosts_reached(internet, client, server) == "1234");
}

TEST_CASE("rules leave port 53 of the server open only while the server itself answers there") {
    const std::string flags = tls_server + "--allow 172.16.1.1 ";
    const std::string other_pushed = "--nat --push 'dhcp-option DNS 172.16.1.53'";
    Internet internet;
    ServerNode server{internet, flags + "--nat", {.has_dns_server = true}};
    ClientNode client{internet, tls_client()};
    REQUIRE(internet.run_until([&] { return client.connected(); }, 5s));
    const auto query_arrives = [&] {
        const std::size_t before = server.delivered;
        client.send_inner(PacketSpec{.protocol = udp::protocol, .destination_port = dns_port}.build());
        internet.run_for(200ms);
        return server.delivered > before;
    };
    const auto arrives_after = [&](const std::string& more) {
        REQUIRE(server.reload(flags + more) == "");
        return query_arrives();
    };
    CHECK_FALSE(query_arrives());
    server.circumstances.has_dns_server = false;
    CHECK_FALSE(arrives_after(other_pushed));
    CHECK(arrives_after("--nat"));
    CHECK(arrives_after(other_pushed));
    CHECK_FALSE(arrives_after("--nat --push 'dhcp-option DNS 10.8.0.1'"));
}

TEST_CASE("a client with rules in its file is kept off a tap device") {
    Internet internet;
    ServerNode server{
        internet, tls_server + "--dev tap --client-config-dir /ccd", {.files = {{"/ccd/DEFAULT", "allow ::1"}}}};
    const ClientNode client{internet, tls_client() + "--dev tap"};
    CHECK_FALSE(internet.run_until([&] { return client.connected(); }, 3s));
    CHECK(internet.log.find("use dev tun") != std::string::npos);
}

TEST_CASE("the status gives the rate of the last second or two") {
    Internet internet;
    ServerNode server{internet, tls_server + "--loss-repair off"};
    ClientNode client{internet, tls_client()};
    REQUIRE(internet.run_until([&] { return client.connected(); }, 5s));
    for (const std::size_t size : {1000, 200}) {
        for (int count = 0; count < 350; ++count) {
            client.send_inner(client.address(), ip("10.8.0.1"), size);
            internet.run_for(10ms);
        }
        const auto expected = doctest::Approx(100.0 * static_cast<double>(size + 40)).epsilon(0.15);
        CHECK(client.report().rates.out == expected);
        CHECK(server.report().rates.in == expected);
        CHECK(server.report().clients.at(0).rates.out < 2000);
    }
    internet.run_for(4s);
    CHECK(server.report().rates.in < 100);
}
