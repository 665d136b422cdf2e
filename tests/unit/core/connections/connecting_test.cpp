#include <doctest/doctest.h>

#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;
using peering::Connected;
using peering::Ended;

TEST_CASE("every wrapping and role connects, and rekeys ten times with no packet lost") {
    const std::string p2p_server =
        "--tls-server --ifconfig 10.8.0.1 10.8.0.2 --ca ca.crt --cert server.crt --key server.key ";
    const std::string p2p_client =
        "--tls-client --ifconfig 10.8.0.2 10.8.0.1 --ca ca.crt --cert bob.crt --key bob.key ";
    const std::vector<std::pair<std::string, std::string>> pairs{
        {"--secret key ", "--secret key --remote 192.0.2.1 "},
        {"--secret key --ifconfig 10.8.0.1 10.8.0.2 ", "--secret key --remote 192.0.2.1 --ifconfig 10.8.0.2 10.8.0.1 "},
        {"--secret key --ifconfig 10.8.0.1 10.8.0.2 ", "--secret key --remote 192.0.2.1 "},
        {tls_server, tls_client() + "--tls-version-max 1.2 "},
        {tls_server + "--tls-auth key 0 --auth SHA256 ", tls_client() + "--tls-auth key 1 --auth SHA256 "},
        {tls_server + "--tls-crypt key --data-ciphers AES-128-CBC ",
         tls_client() + "--tls-crypt key --cipher AES-128-CBC "},
        {tls_server + "--tls-crypt-v2 v2-server.key ", tls_client() + "--tls-crypt-v2 v2-client.key "},
        {p2p_server, p2p_client + "--remote 192.0.2.1 "},
        {p2p_server + "--remote 198.51.0.1 ", p2p_client},
        {p2p_server + "--remote 198.51.0.1 --tls-auth key ", p2p_client + "--remote 192.0.2.1 --tls-auth key "},
    };
    for (std::size_t row = 0; row < pairs.size(); ++row) {
        CAPTURE(row);
        Internet internet;
        // The server, the client and both at once take turns to start the renegotiations.
        ServerNode server{internet, pairs[row].first + (row % 3 != 0 ? "--reneg-sec 2" : "")};
        ClientNode client{internet, pairs[row].second + (row % 3 != 1 ? "--reneg-sec 2" : "")};
        INFO(internet.log);
        REQUIRE(internet.run_until([&] { return client.connected(); }));
        std::size_t sent = 0;
        for (; server.count<server::CheckIdentity>() <= 10 && sent < 1000; ++sent) {
            client.send_inner(client.address(), ip("10.8.0.1"));
            server.send_inner(ip("10.8.0.1"), client.address());
            internet.run_for(37ms);
        }
        CHECK(sent < 1000);
        CHECK(server.delivered == sent);
        CHECK(client.delivered == sent);
        CHECK(client.count<Connected>() == 1);
    }
}

TEST_CASE("a key that has carried its share of bytes is replaced") {
    Internet internet;
    ServerNode server{internet, "--secret key"};
    ClientNode client{internet, "--secret key --remote 192.0.2.1 --reneg-bytes 20000"};
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    for (int i = 0; i < 100; ++i) {
        client.send_inner(client.address(), ip("10.8.0.1"), 1000);
        internet.run_for(100ms);
    }
    CHECK(server.count<server::CheckIdentity>() >= 4);
    CHECK(server.delivered == 100);
}

TEST_CASE("under 30% loss each way, 30 clients connect with a median of 2 s and a 90th percentile of 6 s") {
    Internet internet{7};
    internet.loss = 0.3;
    internet.delay = 25ms;
    const ServerNode server{internet, tls_server + "--tls-crypt key --duplicate-cn"};
    const Profile profile{tls_client() + "--tls-crypt key"};
    std::list<ClientNode> clients;
    for (int host = 1; host <= 30; ++host) clients.emplace_back(internet, profile, host);
    const auto connected = [&] {
        return std::count_if(clients.begin(), clients.end(),
                             [](const ClientNode& client) { return client.connected(); });
    };
    internet.run_for(2s);
    CHECK(connected() > 15);
    internet.run_for(4s);
    CHECK(connected() >= 27);
    CHECK(internet.run_until([&] { return connected() == 30; }));
}

TEST_CASE("a session lasts through loss, duplication, reordering, rebinding and rekeys together") {
    for (unsigned seed = 1; seed <= 4; ++seed) {
        CAPTURE(seed);
        Internet internet{seed};
        internet.loss = 0.1;
        internet.duplication = 0.3;
        internet.jitter = 80ms;
        ServerNode server{internet, tls_server + "--reneg-sec 3"};
        ClientNode client{internet, tls_client() + " --loss-repair off"};
        REQUIRE(internet.run_until([&] { return client.connected(); }));
        for (int i = 1; i <= 400; ++i) {
            if (i % 70 == 0) ++client.endpoint.port;
            client.send_inner(client.address(), ip("10.8.0.1"));
            internet.run_for(100ms);
        }
        CHECK(server.count<server::CheckIdentity>() >= 8);
        CHECK(server.count<server::Joined>() == 1);
        CHECK(server.delivered > 335);
        CHECK(server.delivered <= 385);  // no duplicate got through to make up for the loss
    }
}

TEST_CASE("every packet of a connection may be delivered again in any later state, to either end") {
    for (const std::string wrapping : {"", "--tls-auth key "}) {
        Internet internet;
        std::vector<Datagram> history;
        internet.tap = [&](Datagram& datagram) { return history.push_back(datagram), true; };
        ServerNode server{internet, tls_server + wrapping + "--reneg-sec 1"};
        ClientNode client{internet, tls_client() + wrapping};
        for (int round = 0; round < 40; ++round) {
            internet.run_for(round < 20 ? 10ms : 150ms);
            const auto recorder = std::exchange(internet.tap, nullptr);
            for (const Datagram& datagram : history) {
                internet.inject(datagram);
                internet.inject({datagram.to, datagram.from, datagram.bytes});
            }
            internet.tap = recorder;
        }
        INFO(internet.log);
        CHECK(server.count<server::CheckIdentity>() >= 3);
        CHECK(server.count<server::Joined>() == 1);
        CHECK(client.count<Connected>() == 1);
        CHECK(exchange_packets(internet, client, server));
    }
}

TEST_CASE("traffic flows within 5 s of a server's restart, at the same address") {
    for (const Duration outage : {0s, 4s, 25s}) {
        Internet internet;
        std::optional<ServerNode> server{std::in_place, internet, "--secret key"};
        const ClientNode earlier{internet, "--secret key --remote 192.0.2.1", 2};
        internet.run_for(1s);
        ClientNode client{internet, "--secret key --remote 192.0.2.1"};
        REQUIRE(internet.run_until([&] { return client.connected(); }));
        server.reset();
        client.send_inner(client.address(), ip("10.8.0.1"));
        internet.run_for(outage);
        server.emplace(internet, "--secret key");
        const Instant restarted = internet.now();
        while (internet.now() < restarted + 10s && !exchange_packets(internet, client, *server)) continue;
        CHECK(internet.now() < restarted + 5s);
        CHECK(client.address() == ip("10.8.0.3"));
    }
}

TEST_CASE("a one-way stream causes no reconnection, and a short outage is ridden out") {
    Internet internet;
    ServerNode server{internet, tls_server};
    ClientNode client{internet, tls_client()};
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    const auto stream = [&](int seconds) {
        for (int i = 0; i < 5 * seconds; ++i) {
            client.send_inner(client.address(), ip("10.8.0.1"));
            internet.run_for(200ms);
        }
    };
    stream(90);
    CHECK(client.count<peering::Stalled>() == 0);
    internet.loss = 1;
    stream(5);
    CHECK(client.count<peering::Stalled>() == 1);
    internet.loss = 0;
    stream(3);
    CHECK(exchange_packets(internet, client, server));
    CHECK(server.server().client_count() == 1);
}

TEST_CASE("after a change of address the server follows within a round trip, and a replay cannot draw it back") {
    Internet internet;
    ServerNode server{internet, tls_server};
    ClientNode client{internet, tls_client()};
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    std::optional<Datagram> recorded;
    internet.tap = [&](Datagram& datagram) { return recorded = recorded.value_or(datagram), true; };
    REQUIRE(exchange_packets(internet, client, server));

    client.endpoint.address = ip("203.0.113.5");
    client.feed(input::NetworkChanged{});
    internet.run_for(50ms + 30ms);  // the network is given a moment to settle
    internet.inject(recorded.value());
    server.send_inner(ip("10.8.0.1"), client.address());
    internet.run_for(10s);
    CHECK(client.delivered == 2);
    CHECK(server.delivered == 1);
    CHECK(client.count<Connected>() == 1);
}

TEST_CASE("after a long suspend the client reconnects by itself") {
    Internet internet;
    ServerNode server{internet, tls_server};
    ClientNode client{internet, tls_client()};
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    internet.skip(24h * 400);
    CHECK(internet.run_until([&] { return client.count<Connected>() == 2; }, 2s));
    CHECK(exchange_packets(internet, client, server));
}

TEST_CASE("a path that drops large packets in silence is found before the tunnel is announced") {
    Internet internet;
    internet.tap = [](Datagram& datagram) { return datagram.bytes.size() + 28 <= 1400; };
    const ServerNode server{internet, tls_server};
    const ClientNode client{internet, tls_client()};
    REQUIRE(internet.run_until([&] { return client.connected(); }, 2s));
    CHECK(internet.logged("clamped to 1360"));
}

TEST_CASE("silence brings advice within 5 s, and the client keeps trying") {
    for (const char* cipher : {"", "--cipher AES-256-CBC"}) {
        Internet internet;
        const ClientNode client{internet, std::string{"--secret key --remote 192.0.2.1 "} + cipher};
        CHECK(internet.run_until([&] { return internet.logged("no answer from 192.0.2.1:1194; check"); }, 5s));
        CHECK(internet.run_until([&] { return client.effects.count<effect::OpenLink>() == 3; }, 2min));
    }
}

TEST_CASE("keepalives hold an idle tunnel, and their absence ends it on both sides") {
    Internet internet;
    ServerNode server{internet, tls_server};
    ClientNode client{internet, tls_client()};
    internet.run_for(10min);
    CHECK(client.count<Ended>() == 0);
    internet.loss = 1;
    internet.run_for(49s);
    CHECK(client.connected());
    internet.run_for(12s);
    CHECK_FALSE(client.connected());
    CHECK(server.server().client_count() == 1);
    internet.run_for(65s);
    CHECK(server.server().session_count() == 0);
}

TEST_CASE("inactive and session-timeout end a session although it is kept alive") {
    for (const char* limit : {"--inactive 30", "--session-timeout 30"}) {
        Internet internet;
        const ServerNode server{internet, tls_server};
        const ClientNode client{internet, tls_client() + limit};
        internet.run_for(29s);
        CHECK(client.connected());
        internet.run_for(2s);
        CHECK(client.last<Ended>().cause == Ended::Cause::idle);
    }
}

TEST_CASE("either end's farewell is heard at once") {
    Internet internet;
    ServerNode server{internet, "--secret key"};
    ClientNode leaving{internet, "--secret key --remote 192.0.2.1", 1};
    const ClientNode staying{internet, "--secret key --remote 192.0.2.1", 2};
    internet.run_for(1s);
    REQUIRE(server.server().client_count() == 2);
    leaving.feed(Signal::term);
    internet.run_for(50ms);
    CHECK(server.server().client_count() == 1);
    server.feed(Signal::term);
    internet.run_for(50ms);
    CHECK(staying.last<Ended>().cause == Ended::Cause::restart);
    internet.run_for(3s);
    CHECK(server.server().session_count() == 0);
}

TEST_CASE("classic static-key peers find each other, and refuse replayed, altered and reflected packets") {
    Internet internet;
    ClientNode listener{internet, "--secret key 0 --cipher AES-256-CBC --ifconfig 10.8.0.1 10.8.0.2", server_endpoint};
    ClientNode dialler{internet,
                       "--secret key 1 --cipher AES-256-CBC --ifconfig 10.8.0.2 10.8.0.1 --remote 192.0.2.1 "
                       "--explicit-exit-notify"};
    REQUIRE(internet.run_until([&] { return dialler.connected() && listener.connected(); }, 1s));
    std::optional<Datagram> held;
    internet.tap = [&](Datagram& datagram) { return held = datagram, false; };
    dialler.send_inner(ip("10.8.0.2"), ip("10.8.0.1"));
    internet.tap = nullptr;

    Datagram altered = held.value();
    altered.bytes.back() ^= 1;
    internet.inject(altered);
    internet.inject({held->to, held->from, held->bytes});
    CHECK(listener.delivered + dialler.delivered == 0);
    internet.inject(*held);
    internet.inject(*held);
    CHECK(listener.delivered == 1);

    dialler.feed(Signal::usr1);
    CHECK(internet.run_until([&] { return !listener.connected(); }, 50ms));
    CHECK(internet.run_until([&] { return listener.connected(); }, 1s));
}

TEST_CASE("a static-key peer that restarts within a second is not taken for a replay for long") {
    Internet internet;
    ClientNode listener{internet, "--secret key --cipher AES-256-CBC --ifconfig 10.8.0.1 10.8.0.2", server_endpoint};
    const Profile profile{"--secret key --cipher AES-256-CBC --ifconfig 10.8.0.2 10.8.0.1 --remote 192.0.2.1"};
    std::optional<ClientNode> dialler{std::in_place, internet, profile};
    internet.run_for(100ms);
    for (int i = 0; i < 500; ++i) dialler->send_inner(ip("10.8.0.2"), ip("10.8.0.1"));
    internet.run_for(100ms);
    dialler.emplace(internet, profile);
    CHECK_FALSE(internet.run_until([&] { return dialler->connected(); }, 500ms));
    REQUIRE(internet.run_until([&] { return dialler->connected(); }, 2s));
    CHECK(exchange_packets(internet, *dialler, listener));
}

TEST_CASE("a reload's new routes reach a connected client, whose traffic goes on") {
    Internet internet;
    ServerNode server{internet, tls_server};
    ClientNode client{internet, tls_client()};
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    REQUIRE(server.reload(tls_server + "--push 'route 10.20.0.0 255.255.0.0'") == "");
    CHECK(exchange_packets(internet, client, server));
    CHECK(client.last<Connected>().config->routing.routes.size() == 1);
    CHECK(server.count<server::Joined>() == 1);
}

TEST_CASE("a token stands in for the password at each rekey, and the password returns when the token is refused") {
    const std::string flags = tls_server +
                              "--reneg-sec 5 --auth-gen-token --script-security 2 "
                              "--auth-user-pass-verify /bin/true via-file";
    Internet internet;
    int passwords = 0;
    const auto count_passwords = [&](const server::Event& event) {
        const auto* question = std::get_if<server::CheckIdentity>(&event);
        passwords += question != nullptr && question->password == "hunter2" ? 1 : 0;
        return false;
    };
    std::optional<ServerNode> server{std::in_place, internet, flags};
    server->intercept = count_passwords;
    ClientNode client{internet, tls_client() + "--auth-user-pass login"};
    internet.run_for(2min);
    CHECK(server->count<server::CheckIdentity>() > 20);
    CHECK(passwords == 1);

    server.emplace(internet, flags).intercept = count_passwords;
    client.feed(Signal::usr1);
    CHECK(internet.run_until([&] { return server->server().client_count() == 1; }));
    CHECK(passwords == 2);
}

TEST_CASE("under auth-nocache the password is asked for at each handshake") {
    Internet internet;
    const ServerNode server{internet, tls_server + "--reneg-sec 5"};
    ClientNode client{
        internet, tls_client() + "--auth-user-pass --auth-nocache", 1, {.asker = Machine::Asker::front_end}};
    for (std::size_t asked = 1; asked <= 2; ++asked) {
        REQUIRE(internet.run_until([&] { return client.effects.count<effect::AskFrontEnd>() == asked; }));
        CHECK(server.count<server::CheckIdentity>() == asked - 1);
        client.feed(input::Answer{{"carol", "hunter2"}});
    }
}

TEST_CASE("steps of the wall clock cost no packet and no reconnection, through rekeys under tls-crypt") {
    Internet internet;
    ServerNode server{internet, tls_server + "--tls-crypt key --reneg-sec 5"};
    ClientNode client{internet, tls_client() + "--tls-crypt key"};
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    for (const UnixTime step : {-86400, 86400 * 365, -5, 0}) {
        server.circumstances.boot_time = simulated_boot_time + step;
        for (int i = 0; i < 12; ++i) {
            internet.run_for(1s);
            REQUIRE(exchange_packets(internet, client, server));
        }
    }
    CHECK(server.count<server::Joined>() == 1);
    CHECK(server.count<server::CheckIdentity>() > 8);
}

TEST_CASE("a client too old to negotiate gets the fallback cipher, PRF keys and DATA_V1") {
    Internet internet;
    ServerNode server{internet, tls_server + "--data-ciphers-fallback AES-128-CBC"};
    ScriptedNode client{internet, tls_client(), {ip("198.51.100.9"), 4000}};
    REQUIRE(client.shake_hands());
    client.session->send_key_message({});
    client.settle();
    internet.run_for(1s);
    client.say("PUSH_REQUEST");
    REQUIRE(internet.run_until([&] { return client.texts().starts_with("PUSH_REPLY"); }));
    client.use_key({.cipher = "AES-128-CBC"});
    internet.tap = [](Datagram& datagram) { return datagram.opcode() != Opcode::data_v2; };
    client.send_inner(ip("10.8.0.2"), ip("10.8.0.1"));
    server.send_inner(ip("10.8.0.1"), ip("10.8.0.2"));
    internet.run_for(1s);
    CHECK(server.delivered == 1);
    CHECK(client.delivered == 1);
}

TEST_CASE("a server too old to negotiate is met with its own cipher, PRF keys and DATA_V1") {
    Internet internet;
    ScriptedNode server{internet, tls_server + "--cipher AES-128-CBC", server_endpoint};
    ClientNode client{internet, tls_client() + "--cipher AES-128-CBC"};
    REQUIRE(internet.run_until([&] { return server.count<session::KeyMessageReceived>() == 1; }));
    server.session->send_key_message({.options = "V4,cipher AES-128-CBC"});
    server.say("PUSH_REPLY,ifconfig 10.8.0.2 255.255.0.0");
    server.use_key({.cipher = "AES-128-CBC"});
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    internet.tap = [](Datagram& datagram) { return datagram.opcode() != Opcode::data_v2; };
    CHECK(exchange_packets(internet, client, server));
}
