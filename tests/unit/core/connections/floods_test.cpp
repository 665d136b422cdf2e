#include <doctest/doctest.h>

#include "core/base/log.hpp"
#include "crypto/random.hpp"
#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

/// Sends bare control packets from any address, and sees what the server sends back.
struct Stranger {
    explicit Stranger(Internet& on) : internet{on} {
        internet.tap = [this](Datagram& datagram) {
            if (datagram.from == server_endpoint) replies.push_back(datagram);
            return true;
        };
    }
    void send(const Endpoint& from, const ControlPacket& packet) {
        internet.inject({from, server_endpoint, Wrapping::plain()->wrap(packet, {})});
    }
    /// Sends a first packet, and returns the packet that would follow the server's reply.
    ControlPacket knock(const Endpoint& from) {
        const SessionId id = random_session_id();
        send(from, {{Opcode::client_reset, 0, id}});
        return {{Opcode::ack, 0, id}, {0}, ControlHead::peek(replies.back().bytes).value().sender};
    }

    Internet& internet;
    std::vector<Datagram> replies;
};

Endpoint stranger_at(int host, int port = 5000) {
    return {ip("203.0.0.0").plus(host), static_cast<std::uint16_t>(port)};
}

/// Speaks tls-crypt-v2 without offering to send its key again, and so cannot be given a cookie.
struct OldClient {
    explicit OldClient(Internet& on) : internet{on} {}
    void send(const ControlPacket& packet) {
        Buffer wire = stream.wrap(packet);
        if (packet.head.carries_client_key()) Writer{wire}.bytes(keys.wrapped_client_key);
        internet.inject({stranger_at(1), server_endpoint, wire});
    }

    Internet& internet;
    Profile profile{tls_client() + "--tls-crypt-v2 v2-client.key"};
    const WrapKeys& keys = profile.keys->wrapping(profile.config->link);
    WrappedStream stream{Wrapping::configured(keys, {}), {}};
};

}  // namespace

TEST_CASE("a session is kept only for a fresh cookie that comes back from where it was sent") {
    Internet internet;
    const ServerNode server{internet, tls_server};
    Stranger stranger{internet};
    const ControlPacket stale = stranger.knock(stranger_at(1));
    internet.run_for(91s);
    const ControlPacket good = stranger.knock(stranger_at(1));
    ControlPacket guessed = good;
    guessed.receiver[7] ^= 1;
    ControlPacket too_far_on = good;
    too_far_on.acks = {2};

    for (const ControlPacket& packet : {stale, guessed, too_far_on}) stranger.send(stranger_at(1), packet);
    stranger.send(stranger_at(2), good);
    stranger.send(stranger_at(1, 5001), good);
    CHECK(server.server().session_count() == 0);
    CHECK(stranger.replies.size() == 2);
    stranger.send(stranger_at(1), good);
    CHECK(server.server().session_count() == 1);
    internet.run_for(61s);
    CHECK(server.server().session_count() == 0);
}

TEST_CASE("forged first packets leave no state, draw few replies for one victim, and keep nobody out") {
    Internet internet;
    ServerNode server{internet, tls_server};
    Stranger stranger{internet};
    for (int port = 1; port <= 2000; ++port) stranger.knock(stranger_at(1, port));
    CHECK(stranger.replies.size() == 100);
    for (int host = 2; host <= 5000; ++host) stranger.knock(stranger_at(host));
    CHECK(server.server().session_count() == 0);
    const ClientNode client{internet, tls_client()};
    CHECK(internet.run_until([&] { return client.connected(); }, 500ms));
}

TEST_CASE("junk and recorded first packets get no reply from a server with a key") {
    Internet internet;
    ServerNode server{internet, "--secret key"};
    std::optional<Datagram> first;
    internet.tap = [&](Datagram& datagram) { return first = first.value_or(datagram), true; };
    ClientNode client{internet, "--secret key --remote 192.0.2.1"};
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    const Stranger stranger{internet};
    for (int host = 1; host <= 500; ++host) {
        Buffer junk(static_cast<std::size_t>(host % 100));
        crypto::fill_random(junk);
        internet.inject({stranger_at(host), server_endpoint, junk});
        internet.inject({stranger_at(host), server_endpoint, first->bytes});
    }
    CHECK(stranger.replies.empty());
    CHECK(exchange_packets(internet, client, server));
}

TEST_CASE("stalled handshakes are bounded, and make way for a real client") {
    Internet internet;
    ServerNode server{internet, tls_server};
    ClientNode established{internet, tls_client("bob"), 2};
    internet.run_for(1s);
    Stranger stranger{internet};
    for (int port = 1; port <= 400; ++port) stranger.send(stranger_at(1, port), stranger.knock(stranger_at(1, port)));
    CHECK(server.server().session_count() == 1 + 256);
    for (int host = 2; host <= 1000; ++host) stranger.send(stranger_at(host), stranger.knock(stranger_at(host)));
    CHECK(server.server().session_count() == 1 + 1024);
    const ClientNode client{internet, tls_client()};
    CHECK(internet.run_until([&] { return client.connected(); }, 6s));
    CHECK(exchange_packets(internet, established, server));
}

TEST_CASE("connect-freq holds new sessions to its rate") {
    Internet internet;
    const ServerNode server{internet, "--secret key --connect-freq 2 10"};
    std::list<ClientNode> clients;
    for (int host = 1; host <= 3; ++host) clients.emplace_back(internet, "--secret key --remote 192.0.2.1", host);
    internet.run_for(4s);
    CHECK(server.server().client_count() == 2);
    internet.run_for(4s);
    CHECK(server.server().client_count() == 3);
}

TEST_CASE("silent TCP connections are bounded in number and time, and one that opens with junk is closed") {
    Internet internet;
    ServerNode server{internet, tls_server};
    for (LinkId link = 1; link <= 600; ++link) {
        server.server().handle_accepted({link, Transport::tcp, stranger_at(static_cast<int>(link))}, internet.now());
    }
    server.server().handle_packet({600, Transport::tcp, stranger_at(600)}, bytes_of("GET / HTTP/1.0"), internet.now());
    server.settle();
    CHECK(server.effects.count<effect::CloseLink>() == 600 - 512 + 1);
    CHECK(server.effects.last<effect::CloseLink>().link == 600);
    internet.run_for(11s);
    CHECK(server.effects.count<effect::CloseLink>() == 600);
}

TEST_CASE("an old tls-crypt-v2 client, which has no cookie, must show that it hears us before TLS is answered") {
    Internet internet;
    const ServerNode server{internet, tls_server + "--tls-crypt-v2 v2-server.key"};
    const Stranger stranger{internet};
    OldClient client{internet};
    const SessionId id = random_session_id();
    const ControlPacket hello{
        .head = {Opcode::control, 0, id},
        .id = 1,
        .payload = crypto::TlsSession{client.profile.keys->tls}.take_output(ControlPacket::max_payload)};

    client.send({{Opcode::client_reset_with_key, 0, id}});
    client.send(hello);
    internet.run_for(30s);
    REQUIRE(stranger.replies.size() == 2);
    CHECK(stranger.replies.back().opcode() == Opcode::server_reset);

    client.send({{Opcode::ack, 0, id}, {0}, ControlHead::peek(stranger.replies.back().bytes).value().sender});
    client.send(hello);
    CHECK(stranger.replies.back().opcode() == Opcode::control);
}

TEST_CASE("texts cannot pile up for a peer that never finishes a handshake") {
    Internet internet;
    const ServerNode server{internet, tls_server};
    ScriptedNode node{internet, tls_client(), stranger_at(1)};
    REQUIRE(node.shake_hands());
    for (int i = 0; i < 4000; ++i) node.say("held");
    node.settle();
    CHECK(node.count<session::Failed>() == 0);
    for (int i = 0; i < 100; ++i) node.say("held");
    CHECK(node.count<session::Failed>() == 1);
}

TEST_CASE("force-cookie turns away a tls-crypt-v2 client that is too old for cookies") {
    for (const char* rule : {"allow-noncookie", "force-cookie"}) {
        Internet internet;
        const ServerNode server{internet, tls_server + "--tls-crypt-v2 v2-server.key " + rule};
        OldClient client{internet};
        client.send({{Opcode::client_reset_with_key, 0, random_session_id()}});
        CHECK(server.server().session_count() == (rule == std::string_view{"force-cookie"} ? 0 : 1));
    }
}

TEST_CASE("connect-freq-initial bounds the replies to all senders, however often one cookie comes back") {
    Internet internet;
    const ServerNode server{internet, tls_server + "--connect-freq 1 60 --connect-freq-initial 5 60"};
    Stranger stranger{internet};
    stranger.send(stranger_at(1), stranger.knock(stranger_at(1)));
    const ControlPacket kept_waiting = stranger.knock(stranger_at(2));
    stranger.replies.resize(1);
    for (int host = 3; host < 50; ++host) {
        stranger.send(stranger_at(2), kept_waiting);
        stranger.knock(stranger_at(host));
    }
    CHECK(stranger.replies.size() == 1 + 5);
}

TEST_CASE("a question about a client that has left is withdrawn") {
    Internet internet;
    ServerNode server{internet, tls_server};
    server.intercept = [](const server::Event&) { return true; };
    ScriptedNode client{internet, tls_client(), stranger_at(1)};
    REQUIRE(client.shake_hands());
    client.introduce();
    internet.run_for(1s);
    CHECK(server.count<server::Gone>() == 0);
    internet.run_for(1min);
    CHECK(server.last<server::Gone>().client == server.last<server::CheckIdentity>().client);
}

TEST_CASE("a thousand good and failed handshakes leave no session and no address behind") {
    Internet internet;
    ServerNode server{internet, tls_server + "--server 10.8.0.0 255.255.255.240 --duplicate-cn"};
    const std::array<Profile, 4> kinds{tls_client("alice"), tls_client("expired"), tls_client("stranger"),
                                       tls_client("bob") + "--data-ciphers AES-128-CBC"};
    for (int host = 1; host <= 1000; ++host) {
        const ClientNode client{internet, kinds.at(host % kinds.size()), host};
        internet.run_for(200ms);
        REQUIRE(client.connected() == (host % kinds.size() == 0));
        if (host % 40 == 0) internet.run_for(125s);  // they vanish without a word, and the pool has 13 addresses
    }
    internet.run_for(125s);
    CHECK(server.server().session_count() == 0);
    CHECK(server.count<server::Joined>() == 250);
}

TEST_CASE("what a server can make a client log again and again is limited in rate") {
    Internet internet;
    ScriptedNode server{internet, tls_server, server_endpoint};
    const ClientNode client{internet, tls_client() + "--allow-pull-fqdn"};
    REQUIRE(server.shake_hands());
    internet.run_for(1s);
    server.introduce();
    server.say("PUSH_REPLY,topology subnet,ifconfig 10.8.0.2 255.255.0.0,route-gateway 10.8.0.1,cipher AES-256-GCM");
    REQUIRE(internet.run_until([&] { return client.connected(); }));

    std::string unlimited;
    log::set_sink([&](const log::Line& line) { (line.site == nullptr ? unlimited : internet.log).append(line.text); });
    server.say("INFO,WEB_AUTH::https://login.example/");
    server.say("PUSH_UPDATE,route 10.3.0.0 255.255.0.0,route nowhere.test");
    internet.run_for(2s);
    log::set_sink({});
    for (const char* line : {"login.example", "settings have changed", "nowhere.test"}) CHECK(internet.logged(line));
    CHECK(unlimited == "");
}
