// The device, its scripts, and stopping.

#include <doctest/doctest.h>

#include <list>

#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

const std::string device_scripts = "--script-security 2 --up /s --down /s --route-up /s --route-pre-down /s ";

/// The others end at once. As in the helper, one that takes longer than 30 s is ended then.
Circumstances where_slow(Hook hook, Duration time) {
    return {.script = [=](const Script& script) {
        if (script.hook != hook) return std::pair{Duration{}, ScriptResult{true}};
        return std::pair{std::min<Duration>(time, 30s), ScriptResult{time < 30s}};
    }};
}

std::string many_routes(int count) {
    std::string flags;
    for (int number = 0; number < count; ++number) flags += fmt::format("--route {} ", ip("100.64.0.0").plus(number));
    return flags;
}

std::size_t routes_told(const Script& script) {
    return std::ranges::count_if(script.environment,
                                 [](const auto& variable) { return variable.first.starts_with("route_network_"); });
}

/// A server with that many clients, which stay where they are.
struct Crowded {
    Crowded(Internet& internet, int count, Circumstances found)
        : server{internet, "--secret key --script-security 2 --client-disconnect /s --down /s --server 10.8.0.0/16",
                 std::move(found)} {
        const Profile profile{"--secret key --remote 192.0.2.1"};
        for (int number = 1; number <= count; ++number) {
            const ClientNode client{internet, profile, number};
            REQUIRE(internet.run_until([&] { return client.connected(); }));
        }
    }

    ServerNode server;
};

}  // namespace

TEST_CASE("a slow script stalls neither keepalives nor traffic, and the tunnel is announced when it has ended") {
    Internet internet;
    ServerNode server{internet, tls_server + "--keepalive 1 3"};
    ClientNode client{internet, tls_client() + device_scripts, 1, where_slow(Hook::route_up, 25s)};
    internet.run_for(20s);
    CHECK(exchange_packets(internet, client, server));
    CHECK_FALSE(client.connected());
    internet.run_for(6s);
    CHECK(client.connected());
    CHECK(server.count<server::Left>() == 0);
    client.feed(Signal::term);
    internet.run_for(1s);
    CHECK(client.story == "open up routes route-up route-pre-down close down ");
}

TEST_CASE("a stop during up waits for it, adds no route, and runs down") {
    Internet internet;
    const ServerNode server{internet, tls_server};
    ClientNode client{internet, tls_client() + device_scripts, 1, where_slow(Hook::up, 5s)};
    internet.run_for(1s);
    client.feed(Signal::term);
    internet.run_for(3s);
    CHECK_FALSE(client.exit_code());
    internet.run_for(2s);
    CHECK(client.story == "open up close down ");
    CHECK(client.exit_code() == ExitCode::success);
}

TEST_CASE("whichever step of the set-up fails, the tunnel ends with nothing left") {
    for (int failing = 0; failing < 6; ++failing) {
        Internet internet;
        int step = 0;
        const ServerNode server{internet, tls_server + device_scripts, {.refuses = [&](const effect::HostChange&) {
                                    return step++ == failing;
                                }}};
        internet.run_for(2s);
        CAPTURE(server.story);
        CHECK(server.exit_code() == ExitCode::failure);
        CHECK_FALSE(server.host.has_device);
        CHECK(server.runs_of(Hook::up).size() == server.runs_of(Hook::down).size());
    }
}

TEST_CASE("a server hears nobody until its up script has ended") {
    Internet internet;
    const ServerNode server{internet, tls_server + device_scripts, where_slow(Hook::up, 5s)};
    const ClientNode client{internet, tls_client()};
    internet.run_for(4900ms);
    CHECK(server.server().session_count() == 0);
    CHECK(internet.run_until([&] { return client.connected(); }, 3s));
}

TEST_CASE("of the updates that come during a slow script, only the last is applied") {
    Internet internet;
    ServerNode server{internet, tls_server};
    const ClientNode client{internet, tls_client() + device_scripts, 1, where_slow(Hook::route_up, 10s)};
    for (int number = 1; number <= 9; ++number) {
        internet.run_for(1s);
        REQUIRE(server.reload(tls_server + fmt::format("--push 'route 10.{}.0.0/16'", number)) == "");
    }
    internet.run_for(1min);
    CHECK(client.runs_of(Hook::up).size() == 2);
    CHECK(client.host.routes.routes.at(0).destination == Network::parse("10.9.0.0/16"));
}

TEST_CASE("a device that is to come back keeps its traffic in, and one that is not lets it go") {
    for (const Signal signal : {Signal::usr1, Signal::hup, Signal::term}) {
        Internet internet;
        const ServerNode server{internet, tls_server};
        ClientNode client{internet, tls_client() + "--redirect-gateway"};
        REQUIRE(internet.run_until([&] { return client.connected(); }));
        client.flags_on_disk = "--secret key --remote 192.0.2.77";
        client.feed(signal);
        REQUIRE(internet.run_until([&] { return !client.host.has_device; }));
        CHECK(client.host.holds_routes == (signal != Signal::term));
    }
}

TEST_CASE("a server cannot push away the user's own full tunnel") {
    const std::string pushes =
        "--push 'redirect-gateway !ipv4 ipv6 bypass-dns' --push 'route-delay 20' "
        "--push 'route 0.0.0.0 128.0.0.0 net_gateway' --push 'route 128.0.0.0 128.0.0.0 192.168.1.1' "
        "--push 'route 10.1.0.0 255.255.0.0' ";
    for (const bool is_own : {true, false}) {
        Internet internet;
        const ServerNode server{internet, tls_server + pushes};
        const ClientNode client{
            internet, tls_client() + "--route 203.0.113.0/24 net_gateway " + (is_own ? "--redirect-gateway" : "")};
        internet.run_for(5s);
        CHECK(client.connected() == is_own);
        internet.run_for(20s);
        const Routes& routes = client.host.routes;
        CHECK(routes.redirect_ipv4 == is_own);
        CHECK_FALSE(routes.bypass_dns);
        const auto leaves = [](const Route& route) { return route.via != Route::Via::tunnel; };
        CHECK(std::ranges::count_if(routes.routes, leaves) == (is_own ? 1 : 3));
    }
}

TEST_CASE("nor one that is written as routes") {
    for (const char* own : {"--route 0.0.0.0/0", "--route 0.0.0.0/1 --route 128.0.0.0/1"}) {
        Internet internet;
        const ServerNode server{internet,
                                tls_server + "--push 'route-metric 2000' --push 'route 0.0.0.0/2 net_gateway'"};
        const ClientNode client{internet, tls_client() + own};
        REQUIRE(internet.run_until([&] { return client.connected(); }));
        REQUIRE_FALSE(client.host.routes.routes.empty());
        for (const Route& route : client.host.routes.routes) {
            CHECK(route.via == Route::Via::tunnel);
            CHECK((route.destination.prefix == 1 || route.metric == 0));
        }
    }
}

TEST_CASE("after a restart, a name in a route is looked up around the routes that are held") {
    Internet internet;
    const ServerNode server{internet, "--secret key"};
    const std::string flags = "--secret key --remote 192.0.2.1 --redirect-gateway --route far.test";
    ClientNode client{internet, flags, 1, {.names_around = {{"far.test", {ip("203.0.113.7")}}}}};
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    CHECK(client.host.routes.routes.empty());
    client.flags_on_disk = flags;
    client.feed(Signal::hup);
    internet.run_for(5s);
    CHECK(client.host.routes.routes.size() == 1);
}

TEST_CASE("a name in a route is looked up while the session goes on") {
    Internet internet;
    const ServerNode server{internet, tls_server + "--keepalive 1 3"};
    const ClientNode client{internet,
                            tls_client() + "--route far.test --route gone.test",
                            1,
                            {.names = {{"far.test", {ip("203.0.113.7")}}}, .dns_delay = 10s}};
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    CHECK(client.host.routes.routes.size() == 1);
    CHECK(internet.logged("no route for 'gone.test'"));
    CHECK(server.count<server::Left>() == 0);
}

TEST_CASE("the device's scripts are told of thousands of routes, and those for each client only of a few") {
    for (const auto& [routes, for_device, for_clients] : {std::array{64, 64, 64}, {3800, 3800, 0}, {10001, 10000, 0}}) {
        Internet internet;
        const ServerNode server{internet, tls_server + device_scripts + "--learn-address /s " + many_routes(routes)};
        const ClientNode client{internet, tls_client()};
        REQUIRE(internet.run_until([&] { return client.connected(); }));
        CHECK(routes_told(server.runs_of(Hook::up).at(0)) == for_device);
        CHECK(routes_told(server.runs_of(Hook::learn_address).at(0)) == for_clients);
        CHECK(internet.logged("told of only the first") == (routes > for_device));
    }
}

TEST_CASE("a stop runs every client's script, a bounded number at a time, for as long as they work") {
    Internet internet;
    Crowded crowded{internet, 300, where_slow(Hook::client_disconnect, 20s)};
    crowded.server.feed(Signal::term);
    internet.run_for(10s);
    CHECK(crowded.server.runs_of(Hook::client_disconnect).size() == 256);
    internet.run_for(31s);
    CHECK(crowded.server.runs_of(Hook::client_disconnect).size() == 300);
    CHECK(crowded.server.story.ends_with("client-disconnect close down "));
    CHECK_FALSE(internet.logged("the client-disconnect script"));
    CHECK(crowded.server.exit_code() == ExitCode::success);
}

TEST_CASE("scripts that hang hold up a stop for one script-timeout, or until a second signal") {
    Internet internet;
    Crowded crowded{internet, 300, where_slow(Hook::client_disconnect, 1h)};
    ServerNode& server = crowded.server;
    server.feed(Signal::term);
    SUBCASE("one signal, which comes twice") {
        server.feed(Signal::term);
        internet.run_for(29s);
    }
    SUBCASE("two") {
        internet.run_for(200ms);
        server.feed(Signal::term);
    }
    CHECK_FALSE(server.exit_code());
    internet.run_for(1100ms);
    CHECK(server.exit_code() == ExitCode::success);
    CHECK(server.story.ends_with("close down "));
    CHECK(internet.logged("giving up"));
}

TEST_CASE("logins that wait for a verdict hold up no clean-up") {
    Internet internet;
    const ServerNode server{
        internet,
        tls_server + "--script-security 2 --auth-user-pass-verify /s via-file --client-disconnect /s",
        {.script = [first = true](const Script&) mutable {
            return std::pair{std::exchange(first, false) ? 0s : 50s, ScriptResult{true}};
        }}};
    const Profile profile{tls_client() + "--auth-user-pass login --explicit-exit-notify"};
    std::list<ClientNode> clients;
    for (int number = 1; number <= 258; ++number) {
        clients.emplace_back(internet, profile, number);
        internet.run_for(number == 1 ? 1s : 0s);
    }
    REQUIRE(internet.run_until([&] { return server.count<server::CheckIdentity>() == 258; }, 10s));
    clients.front().feed(Signal::term);
    internet.run_for(1s);
    CHECK(server.runs_of(Hook::client_disconnect).size() == 1);
}

TEST_CASE("a server that cannot ask for the gateway when it remakes its device ends, and does not spin") {
    Internet internet;
    ServerNode server{internet, tls_server};
    server.circumstances.gateway = {};
    server.feed(input::DeviceLost{});
    internet.run_for(2s);
    CHECK(server.exit_code() == ExitCode::failure);
}

TEST_CASE("a tunnel whose helper has died waits for no script") {
    Internet internet;
    ServerNode server{internet, tls_server + device_scripts, where_slow(Hook::up, 20s)};
    server.feed(input::Fault{Error{"the helper process has died", ""}, true});
    CHECK(server.exit_code() == ExitCode::failure);
}
