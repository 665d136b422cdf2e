// Dialling, and what is said while it fails.

#include <doctest/doctest.h>

#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

const Endpoint second_server{ip("192.0.2.9"), 1194};

bool blames(const TunnelNode& node, std::string_view words) {
    return node.report().reason.find(words) != std::string::npos;
}

/// From a client's start until just before it sends its login.
Duration time_to_login() {
    Internet internet;
    const Instant start = internet.now();
    const ServerNode server{internet, tls_server};
    const ClientNode client{internet, tls_client()};
    REQUIRE(internet.run_until([&] { return server.count<server::CheckIdentity>() > 0; }));
    return internet.now() - start - internet.delay - 1ms;
}

/// Stock OpenVPN does nothing else while it runs a script, and then reads everything in order.
struct BusyServer {
    BusyServer(Internet& on, Duration after) : internet{on} {
        internet.tap = [this, from = on.now() + after](Datagram& datagram) {
            if (internet.now() < from) return true;
            if (datagram.to == server_endpoint) unread.push_back(datagram);
            return false;
        };
    }

    void finish() {
        internet.tap = nullptr;
        for (const Datagram& datagram : unread) internet.inject(datagram);
    }

    Internet& internet;
    std::vector<Datagram> unread;
};

}  // namespace

TEST_CASE("a server that is deaf while it checks the password is waited for, and asked only once") {
    const Duration login = time_to_login();
    for (const Duration check : {9s, 20s, 55s}) {
        for (const char* more : {"", "--connect-retry-max 1", "--tls-exit", "--remote 192.0.2.77"}) {
            Internet internet;
            INFO(std::string{more}, "\n", internet.log);
            const ServerNode server{internet, tls_server};
            const ClientNode client{internet, tls_client() + "--auth-user-pass login " + more};
            BusyServer busy{internet, login};
            internet.run_for(check);
            CHECK(internet.logged("has our login and says nothing"));
            busy.finish();
            CHECK(internet.run_until([&] { return client.connected(); }, 1s));
            internet.run_for(2min);
            CHECK(client.connected());
            CHECK(server.count<server::CheckIdentity>() == 1);
        }
    }
}

TEST_CASE("a slow server's challenge is answered there, though the dialling has moved on") {
    const Duration login = time_to_login();
    Internet internet;
    const ServerNode server{
        internet, tls_server + "--script-security 2 --auth-user-pass-verify /s via-file", {.script = [](const Script&) {
            return std::pair{0s, ScriptResult{false, "asks", "CRV1:R:id:Y2Fyb2w=:Your code"}};
        }}};
    ClientNode client{
        internet, tls_client() + "--remote 192.0.2.77 --auth-user-pass login", 1, {.asker = Machine::Asker::terminal}};
    BusyServer busy{internet, login};
    internet.run_for(12s);
    REQUIRE(client.effects.last<effect::OpenLink>().entry == 1);
    busy.finish();
    internet.run_for(1s);
    client.feed(input::Answer{{{}, "123"}});
    internet.run_for(10ms);
    CHECK(client.effects.last<effect::OpenLink>().entry == 0);
}

TEST_CASE("tls-exit does not end a dialling TLS server whose peer has merely left") {
    Internet internet;
    ClientNode far{internet,
                   "--tls-client --ifconfig 10.8.0.2 10.8.0.1 --ca ca.crt --cert bob.crt --key bob.key "
                   "--explicit-exit-notify",
                   server_endpoint};
    const ClientNode near{internet,
                          "--tls-server --ifconfig 10.8.0.1 10.8.0.2 --ca ca.crt --cert server.crt "
                          "--key server.key --remote 192.0.2.1 --tls-exit"};
    internet.run_for(5s);
    far.feed(Signal::usr1);
    CHECK(internet.run_until([&] { return near.count<peering::Connected>() == 2; }, 15s));
}

TEST_CASE("the wait for a deaf server ends with hand-window") {
    const Duration login = time_to_login();
    Internet internet;
    const ServerNode server{internet, tls_server};
    const ClientNode client{internet, tls_client() + "--hand-window 20 --tls-exit"};
    const BusyServer busy{internet, login};
    internet.run_for(19s);
    CHECK_FALSE(client.exit_code());
    internet.run_for(2s);
    CHECK(client.exit_code() == ExitCode::auth_failed);
}

TEST_CASE("a server that dies over our login costs seconds, whether it comes back or another takes over") {
    const Duration login = time_to_login();
    for (const Endpoint& heir : {server_endpoint, second_server}) {
        Internet internet;
        std::optional<ServerNode> server{std::in_place, internet, tls_server};
        const ClientNode client{internet, tls_client() + "--remote 192.0.2.9"};
        internet.run_for(login);
        server.reset();
        internet.run_for(1s);
        const TunnelNode successor{internet, tls_server, heir};
        INFO(internet.log);
        CHECK(internet.run_until([&] { return client.connected(); }, 13s));
    }
}

TEST_CASE("the diagnosis follows the cause, there and back") {
    Internet internet;
    internet.reports_closed_ports = true;
    const ClientNode client{internet, "--secret key --remote 192.0.2.1"};
    for (int round = 0; round < 2; ++round) {
        internet.log.clear();
        internet.run_for(2500ms);
        CHECK(blames(client, "port is closed"));
        CHECK(internet.logged("port is closed"));
        const ServerNode stranger{internet, "--secret other-key"};
        internet.run_for(4s);
        CHECK(blames(client, "a different key"));
    }
}

TEST_CASE("an address that the server only seemed to move to is not left outside the tunnel") {
    Internet internet;
    ServerNode server{internet, tls_server};
    ClientNode client{internet, tls_client() + "--float"};
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    for (const Endpoint& apparent : {second_server, server_endpoint}) {
        internet.tap = [&](Datagram& datagram) {
            if (datagram.from == server_endpoint) datagram.from = apparent;
            if (datagram.to == second_server) datagram.to = server_endpoint;
            return true;
        };
        internet.run_for(3s);
        REQUIRE(exchange_packets(internet, client, server));
        CHECK(client.host.spared_servers == std::set{server_endpoint, apparent});
    }
}

TEST_CASE("an answer from a second address is named as such, and float takes it") {
    for (const bool floats : {false, true}) {
        Internet internet;
        internet.tap = [](Datagram& datagram) {
            if (datagram.from == server_endpoint) datagram.from = second_server;
            if (datagram.to == second_server) datagram.to = server_endpoint;
            return true;
        };
        const ServerNode server{internet, tls_server};
        const ClientNode client{internet, tls_client() + (floats ? "--float" : "")};
        internet.run_for(4s);
        CHECK(client.connected() == floats);
        CHECK(blames(client, "but one from 192.0.2.9:1194") == !floats);
        CHECK_FALSE(internet.logged("tls-auth"));
    }
}

TEST_CASE("either side of TLS fails over, and gives up, by the same rules") {
    const std::string common = "--ca ca.crt --remote nowhere.test --remote 192.0.2.77 --remote peer.test ";
    const std::string server = "--tls-server --ifconfig 10.8.0.1 10.8.0.2 --cert server.crt --key server.key ";
    const std::string client = "--tls-client --ifconfig 10.8.0.2 10.8.0.1 --cert bob.crt --key bob.key ";
    for (const auto& [dialler, listener] : {std::pair{server, client}, {client, server}}) {
        Internet internet;
        INFO(internet.log);
        const TunnelNode far{internet, listener + "--ca ca.crt", server_endpoint};
        const ClientNode near{internet, dialler + common, 1, {.names = {{"peer.test", {server_endpoint.address}}}}};
        const ClientNode lost{internet, dialler + common + "--connect-retry-max 2", 2};
        CHECK(internet.run_until([&] { return near.connected() && far.connected(); }, 4s));
        CHECK(near.report().peer == server_endpoint);
        internet.run_for(10s);
        CHECK(lost.exit_code() == ExitCode::unreachable);
        CHECK_FALSE(lost.host.has_device);
    }
}

TEST_CASE("dead DNS holds up no dialling once the address is known, and the kill switch waits for the other names") {
    Internet internet;
    const ServerNode server{internet, "--secret key"};
    ClientNode client{internet,
                      "--secret key --remote one.test --remote two.test --kill-switch",
                      1,
                      {.names = {{"one.test", {server_endpoint.address}}}, .dns_delay = 1s}};
    internet.run_for(1900ms);
    CHECK_FALSE(client.host.has_kill_switch);
    REQUIRE(internet.run_until([&] { return client.connected(); }, 300ms));
    CHECK(client.host.has_kill_switch);

    client.circumstances.dns_delay = 1h;
    client.feed(Signal::usr1);
    CHECK_FALSE(client.connected());
    CHECK(internet.run_until([&] { return client.connected(); }, 500ms));
    client.feed(Signal::term);
    CHECK_FALSE(client.host.has_kill_switch);
}

TEST_CASE("through an outage the routes stay, and a server that has moved is looked up around the tunnel") {
    for (const Duration dead_dns : {Duration{5ms}, Duration{1h}}) {
        Internet internet;
        std::optional<ServerNode> server{std::in_place, internet, "--secret key --keepalive 1 3"};
        ClientNode client{internet,
                          "--secret key --remote one.test --redirect-gateway",
                          1,
                          {.names = {{"one.test", {server_endpoint.address}}}}};
        REQUIRE(internet.run_until([&] { return client.connected(); }));
        client.circumstances = {.dns_delay = dead_dns};
        server.reset();
        internet.run_for(5s);
        CHECK_FALSE(client.effects.last<effect::Resolve>().around);
        internet.run_for(5min);
        client.circumstances.names_around["one.test"] = {second_server.address};
        const TunnelNode moved{internet, "--secret key", second_server};
        CHECK(internet.run_until([&] { return client.connected(); }, 5min));
        CHECK(client.story == "open routes ");
    }
}

TEST_CASE("before it has routed anything, a tunnel asks only the host's resolver") {
    Internet internet;
    const ServerNode server{internet, "--secret key"};
    const ClientNode client{
        internet, "--secret key --remote one.test", 1, {.names_around = {{"one.test", {server_endpoint.address}}}}};
    internet.run_for(1min);
    CHECK(blames(client, "cannot resolve"));
}

TEST_CASE("a client goes through its states in order") {
    using enum TunnelState;
    Internet internet;
    const ServerNode server{internet, "--secret key"};
    ClientNode client{internet, "--secret key --remote one.test", 1, {.names = {{"one.test", {ip("192.0.2.1")}}}}};
    internet.run_for(1s);
    client.feed(Signal::term);
    std::vector<TunnelState> states;
    for (const Effect& effect : client.effects.events) {
        if (const auto* news = std::get_if<effect::StateChanged>(&effect)) states.push_back(news->state);
    }
    CHECK(states == std::vector{resolving, dialing, waiting, authenticating, connected, stopping});
}

TEST_CASE("a static-key tunnel comes back when either end restarts with an earlier clock, and replays stay out") {
    const std::string listens = "--secret key --cipher AES-256-CBC --ifconfig 10.8.0.1 10.8.0.2";
    const std::string dials = "--secret key --cipher AES-256-CBC --ifconfig 10.8.0.2 10.8.0.1 --remote 192.0.2.1";
    for (const bool dialler_restarts : {true, false}) {
        Internet internet;
        std::vector<Datagram> old_run;
        internet.tap = [&](Datagram& datagram) { return old_run.push_back(datagram), true; };
        std::optional<ClientNode> listener{std::in_place, internet, listens, server_endpoint};
        std::optional<ClientNode> dialler{std::in_place, internet, dials};
        const auto works = [&] {
            const std::size_t before = std::min(listener->delivered, dialler->delivered);
            listener->send_inner(ip("10.8.0.1"), ip("10.8.0.2"));
            dialler->send_inner(ip("10.8.0.2"), ip("10.8.0.1"));
            internet.run_for(500ms);
            return std::min(listener->delivered, dialler->delivered) > before;
        };
        internet.run_for(2s);
        REQUIRE(works());
        internet.tap = nullptr;

        const Instant woke = internet.now();
        const Circumstances no_clock{.boot_time = 0};
        if (dialler_restarts) dialler.emplace(internet, dials, 1, no_clock);
        if (!dialler_restarts) listener.emplace(internet, listens, server_endpoint, no_clock);
        for (int i = 0; i < 16; ++i) works();
        listener->delivered = dialler->delivered = 0;
        REQUIRE(works());
        const Endpoint& survivor = (dialler_restarts ? listener : dialler)->endpoint;
        for (const Datagram& datagram : old_run) {
            if (datagram.to == survivor) internet.inject(datagram);
        }
        CHECK(listener->delivered + dialler->delivered == 2);
        CHECK(works());

        // Such a box wakes with the same clock each time.
        for (int i = 0; i < 500; ++i) works();
        const Circumstances same_clock{.boot_time = -whole_seconds(internet.now() - woke)};
        if (dialler_restarts) dialler.emplace(internet, dials, 1, same_clock);
        if (!dialler_restarts) listener.emplace(internet, listens, server_endpoint, same_clock);
        for (int i = 0; i < 40; ++i) works();
        listener->delivered = dialler->delivered = 0;
        CHECK(works());
    }
}

TEST_CASE("packets of an earlier run are refused for as long as the present one answers") {
    Internet internet;
    const Profile dials{"--secret key --cipher AES-256-CBC --ifconfig 10.8.0.2 10.8.0.1 --remote 192.0.2.1"};
    ClientNode listener{internet, "--secret key --cipher AES-256-CBC --ifconfig 10.8.0.1 10.8.0.2", server_endpoint};
    std::optional<ClientNode> dialler{std::in_place, internet, dials};
    internet.run_for(5s);
    std::optional<Datagram> recorded;
    internet.tap = [&](Datagram& datagram) { return recorded = datagram, false; };
    dialler->send_inner(ip("10.8.0.2"), ip("10.8.0.1"));
    internet.tap = nullptr;
    dialler.emplace(internet, dials);
    for (int i = 0; i < 60; ++i) {
        internet.run_for(1s);
        internet.inject(recorded.value());
    }
    CHECK(listener.delivered == 0);
}
