// Who may begin a session: the age of tls-crypt-v2 keys, single-session and port-share.

#include <doctest/doctest.h>

#include "crypto/key_file.hpp"
#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

const std::string v2_server = tls_server + "--tls-crypt-v2 v2-server.key ";
const std::string lone_server =
    "--tls-server --ifconfig 10.8.0.1 10.8.0.2 --ca ca.crt --cert server.crt --key server.key ";
const std::string lone_client = "--tls-client --ifconfig 10.8.0.2 10.8.0.1 --ca ca.crt --cert bob.crt --key bob.key ";
const std::string dials_server = "--remote 192.0.2.1 ";

Profile client_with_metadata(Bytes metadata) {
    Profile client{tls_client() + "--tls-crypt-v2 v2-client.key"};
    Keys keys = *client.keys;
    WrapKeys& wrap = keys.wrappings.front();
    wrap.wrapped_client_key =
        crypto::wrap_client_key(*Profile{v2_server}.keys->wrappings.front().v2_server_key, *wrap.key, metadata);
    client.keys = std::make_shared<const Keys>(std::move(keys));
    return client;
}

}  // namespace

TEST_CASE("tls-crypt-v2-max-age gives no reply to a key that is too old or has no timestamp") {
    const auto made_ago = [](int hours) {
        return crypto::timestamp_metadata(simulated_boot_time + 3600 - hours * 3600);
    };
    for (const auto& row : std::vector<std::pair<Buffer, std::string>>{
             {made_ago(47), ""},
             {made_ago(49), "is older than tls-crypt-v2-max-age"},
             {crypto::timestamp_metadata(INT64_MIN), "is older than"},
             {crypto::user_metadata(Bytes{made_ago(0)}.subspan(1)), "has no timestamp"},
             {{1, 0x7f}, "has no timestamp"}}) {
        Internet internet;
        int replies = 0;
        internet.tap = [&](const Datagram& datagram) {
            return replies += datagram.from == server_endpoint ? 1 : 0, true;
        };
        const ServerNode server{internet, v2_server + "--tls-crypt-v2-max-age 2"};
        const ClientNode client{internet, client_with_metadata(row.first)};
        internet.run_for(3s);
        CHECK(client.connected() == row.second.empty());
        CHECK((replies > 0) == row.second.empty());
        CHECK(internet.logged(row.second));
    }
}

TEST_CASE("the gate passes on a client key's metadata, with or without a cookie") {
    const Buffer metadata = crypto::user_metadata(bytes_of("laptop 7"));
    for (const Transport transport : {Transport::udp, Transport::tcp}) {
        Internet internet;
        ScriptedNode server{internet, v2_server, server_endpoint};
        Gate gate{*server.profile.config, *server.profile.keys, server};
        std::optional<Gate::Pass> pass;
        internet.tap = [&](const Datagram& datagram) {
            if (datagram.to != server_endpoint) return true;
            if (!pass) pass = gate.handle_packet({1, transport, datagram.from}, datagram.bytes, internet.now(), 1);
            return false;
        };
        const ClientNode client{internet, client_with_metadata(metadata)};
        REQUIRE(internet.run_until([&] { return pass.has_value(); }));
        CHECK(pass->resumes.has_value() == (transport == Transport::udp));
        CHECK(pass->key_metadata == metadata);
    }
}

TEST_CASE("single-session keeps a second peer out until the first has gone") {
    Internet internet;
    ServerNode server{internet, lone_server + "--single-session --keepalive 5 20"};
    std::optional<ClientNode> first{std::in_place, internet, lone_client + dials_server + "--ping 5"};
    REQUIRE(internet.run_until([&] { return first->connected(); }));
    ClientNode second{internet, lone_client + dials_server, 2};
    internet.run_for(40s);
    CHECK(server.count<server::CheckIdentity>() == 1);
    CHECK(internet.logged("single-session allows no other"));
    CHECK(exchange_packets(internet, *first, server));

    SUBCASE("by ping-restart") {
        first.reset();
    }
    SUBCASE("by a signal") {
        first.reset();
        server.feed(Signal::usr1);
    }
    CHECK(internet.run_until([&] { return second.connected(); }, 120s));
    CHECK(exchange_packets(internet, second, server));
}

TEST_CASE("single-session admits one of two handshakes that run side by side") {
    Internet internet;
    ServerNode server{internet, lone_server + "--single-session"};
    ClientNode first{internet, lone_client + dials_server};
    const ClientNode second{internet, lone_client + dials_server, 2};
    internet.run_for(20s);
    CHECK(server.count<server::CheckIdentity>() == 2);
    CHECK(server.count<server::Joined>() == 1);
    CHECK(exchange_packets(internet, first, server));
}

TEST_CASE("with single-session, a TLS client starts no session beside its own, if stalled or invited") {
    for (const bool invited : {false, true}) {
        for (const bool single : {false, true}) {
            Internet internet;
            std::optional<ServerNode> server{std::in_place, internet, lone_server};
            ClientNode client{internet, lone_client + dials_server + (single ? "--single-session" : "")};
            REQUIRE(internet.run_until([&] { return client.connected(); }));
            internet.run_for(5s);
            server.emplace(internet, lone_server + (invited ? "--remote 198.51.0.1" : ""));
            if (!invited) client.send_inner(ip("10.8.0.2"), ip("10.8.0.1"));
            internet.run_for(30s);
            CHECK(server->count<server::Joined>() == (single ? 0 : 1));
        }
    }
}

TEST_CASE("with single-session, a TLS client that listens closes a second TCP connection") {
    Internet internet;
    ServerNode server{internet, lone_server + "--remote 198.51.0.1"};
    ClientNode client{internet, lone_client + "--single-session"};
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    client.feed(input::Accepted{{9, Transport::tcp, server_endpoint}});
    CHECK(client.last<peering::LinkUnused>().link == 9);
    CHECK(exchange_packets(internet, client, server));
}

TEST_CASE("a server whose port-share names no host does not start") {
    Internet internet;
    const ServerNode server{internet, tls_server + "--proto tcp-server --port-share web.test 443"};
    internet.run_for(1s);
    const std::string fault = server.effects.last<effect::Exit>().error.value().what();
    CHECK(fault.starts_with("cannot resolve 'web.test'"));
    CHECK(fault.ends_with("check --port-share"));
}
