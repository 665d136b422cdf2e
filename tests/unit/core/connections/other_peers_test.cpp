// Peers whose habits differ from those of OpenVPN 2.6.

#include <doctest/doctest.h>

#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

/// Lets `change` rewrite, or drop by returning false, each unwrapped control packet.
void rewrite_control(Internet& internet, const std::function<bool(ControlPacket&, bool from_client)>& change) {
    internet.tap = [change](Datagram& datagram) {
        const auto head = ControlHead::peek(datagram.bytes);
        if (!head) return true;
        ControlPacket packet = ControlPacket::parse(*head, Bytes{datagram.bytes}.subspan(ControlHead::size)).value();
        if (!change(packet, datagram.to == server_endpoint)) return false;
        datagram.bytes = packet.head.serialize();
        Writer{datagram.bytes}.bytes(packet.serialize_body());
        return true;
    };
}

bool asks_identity(const server::Event& event) {
    return std::holds_alternative<server::CheckIdentity>(event);
}

const Endpoint foreign_client{ip("198.51.100.9"), 4000};

}  // namespace

TEST_CASE("a hard reset may be message 1, as MikroTik's is, and a later one is named in the log") {
    for (const MessageId shift : {1U, 2U}) {
        Internet internet;
        rewrite_control(internet, [shift](ControlPacket& packet, bool from_client) {
            if (from_client && packet.has_message()) packet.id += shift;
            for (MessageId& id : packet.acks) id -= from_client ? 0 : shift;
            return true;
        });
        ServerNode server{internet, tls_server};
        ClientNode client{internet, tls_client()};
        CHECK(internet.run_until([&] { return client.connected(); }, 2s) == (shift == 1));
        CHECK(internet.logged("its first packet has the id 2") == (shift == 2));
    }
}

TEST_CASE("a second hard reset, which acknowledges ours, is not taken for TLS") {
    Internet internet;
    rewrite_control(internet, [&](ControlPacket& packet, bool from_client) {
        if (packet.head.opcode == Opcode::server_reset) {
            const ControlPacket again{{Opcode::client_reset, 0, packet.receiver}, {0}, packet.head.sender, 1};
            Buffer bytes = again.head.serialize();
            Writer{bytes}.bytes(again.serialize_body());
            internet.inject({foreign_client, server_endpoint, bytes});
        } else if (from_client && packet.head.opcode == Opcode::control) {
            ++packet.id;
        } else if (!from_client) {
            for (MessageId& id : packet.acks) id -= id > 0 ? 1 : 0;
        }
        return true;
    });
    ServerNode server{internet, tls_server};
    ClientNode client{internet, tls_client(), foreign_client};
    CHECK(internet.run_until([&] { return client.connected(); }, 2s));
}

TEST_CASE("a reset that is repeated as message 1 does not displace the hello of that id") {
    std::string flags;
    SUBCASE("as usual") {}
    SUBCASE("when the hello takes several packets, as a post-quantum one does") {
        flags = " --max-packet-size 200";
    }
    for (const bool of_client : {false, true}) {
        Internet internet;
        int hellos = 0;
        rewrite_control(internet, [&](ControlPacket& packet, bool from_client) {
            const bool is_hello = from_client == of_client && packet.head.opcode == Opcode::control && packet.id == 1;
            if (!is_hello || hellos++ > 0) return true;
            packet.head.opcode = of_client ? Opcode::client_reset : Opcode::server_reset;
            packet.payload.clear();
            return true;
        });
        ServerNode server{internet, tls_server + flags};
        ClientNode client{internet, tls_client() + flags};
        CHECK(internet.run_until([&] { return client.connected(); }, 5s));
        CHECK(hellos > 1);
    }
}

TEST_CASE("a slow verdict holds back the push and the new key, but never our key message for 40 s") {
    Internet internet;
    ServerNode server{internet, tls_server};
    server.intercept = asks_identity;
    ScriptedNode client{internet, tls_client(), foreign_client};
    const auto approve = [&] {
        server.server().answer_identity(0, std::nullopt, internet.now());
        server.settle();
        internet.run_for(1s);
    };
    REQUIRE(client.shake_hands());
    client.introduce();
    internet.run_for(1s);
    CHECK(client.count<session::KeyMessageReceived>() == 1);
    internet.run_for(44s);
    CHECK(client.texts().empty());
    approve();
    REQUIRE(client.texts().starts_with("PUSH_REPLY"));

    client.session->accept_key();
    client.session->wrap_renegotiations();
    client.session->renegotiate(internet.now());
    REQUIRE(client.shake_hands());
    client.introduce();
    internet.run_for(10s);
    CHECK(client.count<session::KeyMessageReceived>() == 1);
    internet.run_for(20s);
    REQUIRE(client.count<session::KeyMessageReceived>() == 2);
    client.use_key({.peer_id = 0, .cipher = "AES-256-GCM", .key_exporter = true, .epoch_format = true});
    const auto gets_through = [&] {
        client.send_inner(ip("10.8.0.2"), ip("10.8.0.1"));
        return internet.run_until([&] { return server.delivered > 0; }, 1s);
    };
    CHECK_FALSE(gets_through());
    approve();
    CHECK(gets_through());
}

TEST_CASE("a client that is not ours is sent an update of DNS, but no part of one that changes routes") {
    Internet internet;
    ServerNode server{internet, tls_server};
    ScriptedNode client{internet, tls_client(), foreign_client};
    REQUIRE(client.shake_hands());
    client.introduce();
    internet.run_for(1s);
    const auto is_updated_for = [&](const std::string& flags) {
        server.server().update_settings({{0, default_client_settings(*Profile{tls_server + flags}.config)}},
                                        internet.now());
        server.settle();
        internet.run_for(1s);
        return client.texts().find("PUSH_UPDATE") != std::string::npos;
    };
    CHECK_FALSE(is_updated_for("--push 'route 10.20.0.0 255.255.0.0' --push 'dhcp-option DNS 10.20.0.1'"));
    CHECK_FALSE(is_updated_for("--push redirect-gateway"));
    CHECK(is_updated_for("--push 'dhcp-option DNS 10.8.0.1'"));
}

TEST_CASE("our client takes a new address, MTU and keepalive without connecting anew") {
    Internet internet;
    ScriptedNode server{internet, tls_server, server_endpoint};
    ClientNode client{internet, tls_client()};
    REQUIRE(server.shake_hands());
    REQUIRE(internet.run_until([&] { return server.count<session::KeyMessageReceived>() == 1; }));
    server.introduce();
    server.session->accept_key();
    server.say("PUSH_REPLY,topology subnet,ifconfig 10.8.0.2 255.255.0.0,cipher AES-256-GCM,ping 10,ping-restart 600");
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    server.say("PUSH_UPDATE,ifconfig 10.8.0.77 255.255.0.0,tun-mtu 1400,keepalive 2 8");
    internet.run_for(1s);
    CHECK(client.count<peering::Ended>() == 0);
    CHECK(client.address() == ip("10.8.0.77"));
    CHECK(client.last<peering::Connected>().config->link.tun_mtu == 1400);
    CHECK(internet.run_until([&] { return client.count<peering::Ended>() > 0; }, 15s));  // nobody pings it
}
