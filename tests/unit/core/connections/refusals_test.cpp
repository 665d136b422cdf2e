#include <doctest/doctest.h>

#include "crypto/tls/context.hpp"
#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;
using peering::Ended;

namespace {

const Endpoint scripted_client{ip("198.51.100.9"), 4000};
const std::string checks_passwords = "--script-security 2 --auth-user-pass-verify /bin/true via-file ";

template <typename Question>
bool is_a(const server::Event& event) {
    return std::holds_alternative<Question>(event);
}

/// What our server and a scripted client, its first, come to.
const Terms first_client_terms{.peer_id = 0, .cipher = "AES-256-GCM", .key_exporter = true, .epoch_format = true};

void join_as_scripted(Internet& internet, ScriptedNode& client, const Login& login = {}) {
    REQUIRE(client.shake_hands());
    client.introduce(login);
    REQUIRE(internet.run_until([&] { return client.texts().starts_with("PUSH_REPLY"); }));
    client.session->accept_key();
    client.session->wrap_renegotiations();
}

}  // namespace

TEST_CASE("a mismatched key, direction, digest or mode gets no reply, and the listener says which it is") {
    struct Case {
        std::string listener;
        std::string dialler;
        const char* explanation;
    };
    const std::string secret = "--remote 192.0.2.1 --secret ";
    const std::string classic = "--cipher AES-256-CBC --secret key ";
    for (const auto& [listener, dialler, explanation] : std::vector<Case>{
             {"--secret key", secret + "other-key", "different --secret key"},
             {"--secret key", secret + "key --cipher AES-256-CBC --auth SHA256", "--auth SHA256"},
             {"--secret key", secret + "key --cipher none --auth none", "--cipher none --auth none"},
             {classic, secret + "key", "forward-secret mode"},
             {classic, secret + "other-key --cipher AES-256-CBC", "different --secret key"},
             {classic, secret + "key 1 --cipher AES-256-CBC", "key-direction"},
             {classic, secret + "key --cipher AES-128-CBC", "--cipher"},
             {tls_server + "--tls-auth key 0", tls_client() + "--tls-auth key 0", "key-direction"},
             {tls_server + "--tls-auth key", tls_client() + "--tls-auth key --auth SHA512", "digest is SHA512"},
             {tls_server + "--tls-auth key", tls_client() + "--tls-crypt key", "with tls-crypt and we with tls-auth"},
             {tls_server + "--tls-crypt key", tls_client() + "--tls-crypt other-key", "different tls-crypt key"},
             {tls_server + "--tls-crypt key", tls_client(), "does not use tls-crypt"},
             {tls_server + "--tls-crypt-v2 v2-server.key", tls_client(), "does not use tls-crypt-v2"},
             {tls_server, tls_client() + "--tls-crypt-v2 v2-client.key", "uses tls-crypt-v2"},
             {tls_server, tls_client() + "--tls-auth key", "we use neither"},
             {tls_server, tls_client() + "--tls-crypt key", "we use neither"},
         }) {
        Internet internet;
        const std::string row = listener + " against " + dialler;
        INFO(row, "\n", internet.log);
        int replies = 0;
        internet.tap = [&](Datagram& datagram) { return replies += datagram.from == server_endpoint ? 1 : 0, true; };
        std::unique_ptr<Node> node;
        if (listener == classic) {
            node = std::make_unique<ClientNode>(internet, listener, server_endpoint);
        } else {
            node = std::make_unique<ServerNode>(internet, listener);
        }
        const ClientNode client{internet, dialler};
        internet.run_for(4s);
        CHECK(replies == 0);
        CHECK(internet.logged(explanation));
    }
}

TEST_CASE("a server that has the wrapping key but not the PSK is refused") {
    const Profile genuine{"--secret key"};
    for (const Profile& impostor :
         {Profile{tls_server + "--verify-client-cert none " + checks_passwords}, Profile{"--secret other-key"}}) {
        Internet internet;
        Profile mixed = genuine;
        Keys keys = *genuine.keys;
        keys.tls = impostor.keys->tls;
        mixed.keys = std::make_shared<const Keys>(keys);
        const ServerNode server{internet, mixed};
        const ClientNode client{internet, "--secret key --remote 192.0.2.1"};
        internet.run_for(2s);
        CHECK(client.last<Ended>().cause == Ended::Cause::tls_failed);
        CHECK(server.count<server::CheckIdentity>() == 0);
    }
}

TEST_CASE("bad certificates and unshared ciphers are refused within a second, with the reason at both ends") {
    struct Case {
        std::string server;
        std::string client;
        const char* in_server_log;
        const char* for_client;
    };
    for (const auto& row : std::vector<Case>{
             {tls_server, tls_client("stranger"), "CN=stranger", "certificate"},
             {tls_server, tls_client("expired"), "expired on", "expired"},
             {tls_server + "--cert bob.crt --key bob.key", tls_client(), "certificate", "CN=bob"},
             {tls_server, tls_client() + "--verify-x509-name gateway name", "", "gateway"},
             {tls_server + "--remote-cert-eku serverAuth", tls_client(), "CN=alice", "certificate"},
             {tls_server + "--remote-cert-ku 06", tls_client(), "CN=alice", "certificate"},
             {tls_server + "--ns-cert-type server", tls_client(), "CN=alice", "certificate"},
             {tls_server + "--data-ciphers AES-128-GCM", tls_client() + "--data-ciphers CHACHA20-POLY1305",
              "offers CHACHA20-POLY1305 and we allow AES-128-GCM", "allows AES-128-GCM; we offer CHACHA20-POLY1305"},
             {tls_server + checks_passwords, tls_client(), "sent no user name", "auth-user-pass"},
             {"--secret key", "--secret key --remote 192.0.2.1 --ifconfig 10.8.0.2 10.8.0.1", "point to point",
              "ifconfig"},
         }) {
        Internet internet;
        const ServerNode server{internet, row.server};
        const ClientNode client{internet, row.client};
        internet.run_for(1s);
        INFO(row.client, "\n", internet.log, client.last<Ended>().reason);
        CHECK(server.count<server::Joined>() == 0);
        CHECK(internet.logged(row.in_server_log));
        CHECK(client.last<Ended>().reason.find(row.for_client) != std::string::npos);
    }
}

TEST_CASE("a server that falls silent in mid-handshake is not reported as absent") {
    Internet internet;
    internet.tap = [](Datagram& datagram) { return datagram.opcode() != Opcode::control; };
    const ServerNode server{internet, tls_server};
    const ClientNode client{internet, tls_client()};
    internet.run_for(9s);
    CHECK(client.last<Ended>().cause == Ended::Cause::tls_failed);
    CHECK(client.last<Ended>().reason.find("mid-handshake") != std::string::npos);
}

TEST_CASE("a rejected password ends the attempt, and is not tried again") {
    Internet internet;
    ServerNode server{internet, tls_server + checks_passwords};
    server.intercept = is_a<server::CheckIdentity>;
    ClientNode client{internet, tls_client() + "--auth-user-pass login"};
    internet.run_for(1s);
    server.server().answer_identity(0, Refusal{"wrong"}, internet.now());
    server.server().answer_identity(0, std::nullopt, internet.now());  // a second verdict must not count
    internet.run_for(1s);
    CHECK(client.last<Ended>().cause == Ended::Cause::auth_failed);
    CHECK(server.count<server::FindSettings>() == 0);
    CHECK(client.exit_code() == ExitCode::auth_failed);
    CHECK(server.count<server::CheckIdentity>() == 1);
    CHECK_FALSE(internet.logged("hunter2"));
}

TEST_CASE("until the last question is answered there is no push and no data, whatever else is answered") {
    for (const auto held : {is_a<server::FindSettings>, is_a<server::Connect>, is_a<server::ApproveRoutes>}) {
        Internet internet;
        ServerNode server{internet, tls_server};
        server.intercept = held;
        ScriptedNode client{internet, tls_client(), scripted_client};
        REQUIRE(client.shake_hands());
        client.introduce();
        internet.run_for(1s);
        client.say("PUSH_REQUEST");
        client.use_key(first_client_terms);
        client.send_inner(ip("10.8.0.2"), ip("10.8.0.1"));
        internet.run_for(1s);
        CHECK(client.texts().empty());
        CHECK(server.delivered == 0);
        internet.run_for(1min);
        CHECK(server.server().session_count() == 0);
    }
}

TEST_CASE("answers cannot skip the check of a client's identity") {
    Internet internet;
    ServerNode server{internet, tls_server};
    server.intercept = is_a<server::CheckIdentity>;
    ScriptedNode client{internet, tls_client(), scripted_client};
    REQUIRE(client.shake_hands());
    server.server().answer_identity(0, std::nullopt, internet.now());  // not asked yet
    client.introduce();
    internet.run_for(1s);
    const ClientSettings settings = default_client_settings(*server.profile.config);
    server.server().answer_settings(0, settings, internet.now());
    server.server().answer_connect(0, settings, internet.now());
    server.server().answer_routes(0, {}, internet.now());
    internet.run_for(1s);
    CHECK(server.server().client_count() == 0);
    CHECK(client.texts().empty());
}

TEST_CASE("a revoked client gives up, unless anyone could have forged the news") {
    for (const bool proved : {true, false}) {
        Internet internet;
        ServerNode server{internet, tls_server};
        server.profile.keys->tls->set_revocations(revocation_of("alice"), std::time(nullptr));
        ClientNode client{internet, tls_client() + (proved ? "" : "--tls-version-max 1.2")};
        REQUIRE(internet.run_until([&] { return client.count<Ended>() > 0; }));
        CHECK(client.last<Ended>().cause == (proved ? Ended::Cause::auth_failed : Ended::Cause::tls_failed));
    }
}

TEST_CASE("a fault of the server's own is not taken for a wrong password") {
    Internet internet;
    ServerNode server{internet, tls_server + checks_passwords};
    server.intercept = is_a<server::CheckIdentity>;
    ClientNode client{internet, tls_client() + "--auth-user-pass login"};
    REQUIRE(internet.run_until([&] { return server.count<server::CheckIdentity>() == 1; }));
    server.server().answer_identity(0, Refusal{.reason = "the disk is full", .is_our_fault = true}, internet.now());
    server.intercept = {};
    server.settle();
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    CHECK(client.last<Ended>().cause == Ended::Cause::restart);
}

TEST_CASE("a client's own address gets through, and a spoofed one does not") {
    Internet internet;
    ServerNode server{internet, tls_server + "--client-config-dir ccd"};
    server.circumstances.files["/ccd/alice"] = "iroute 172.16.0.0 255.255.255.0";
    ScriptedNode client{internet, tls_client(), scripted_client};
    join_as_scripted(internet, client);
    client.use_key(first_client_terms);
    for (const char* source : {"10.8.0.2", "172.16.0.9", "10.8.0.3", "172.16.1.9"}) {
        client.send_inner(ip(source), ip("10.8.0.1"));
    }
    internet.run_for(1s);
    CHECK(server.delivered == 2);
    CHECK(internet.logged("10.8.0.3, which is not its address"));
}

TEST_CASE("a user name that changes at renegotiation, or that holds a line break, is refused") {
    Internet internet;
    const ServerNode server{internet, tls_server + checks_passwords};
    ScriptedNode client{internet, tls_client(), scripted_client};
    join_as_scripted(internet, client, {"carol", "x"});
    client.session->renegotiate(internet.now());
    REQUIRE(client.shake_hands());
    client.introduce({"root", "x"});
    ScriptedNode forger{internet, tls_client("bob"), {scripted_client.address, 4001}};
    REQUIRE(forger.shake_hands());
    forger.introduce({"carol\nx", "y"});
    internet.run_for(1s);
    CHECK(client.texts().ends_with("AUTH_FAILED\n"));
    CHECK(forger.texts() == "AUTH_FAILED\n");
    CHECK(server.count<server::CheckIdentity>() == 1);
    CHECK(server.server().client_count() == 0);
}

TEST_CASE("a certificate that changes at renegotiation is refused by either end") {
    // Swaps the credentials under a live session, as a peer that holds two valid certificates could.
    const auto swap_certificate = [](ScriptedNode& node, const Profile& other) {
        crypto::TlsContext* context = node.profile.keys->tls.get();
        std::destroy_at(context);
        std::construct_at(context, other.config->tls.settings);
    };
    Internet internet;
    SUBCASE("the client's") {
        const ServerNode server{internet, tls_server};
        ScriptedNode client{internet, tls_client(), scripted_client};
        join_as_scripted(internet, client);
        swap_certificate(client, tls_client("bob"));
        client.session->renegotiate(internet.now());
        REQUIRE(client.shake_hands());
        client.introduce();
        internet.run_for(1s);
        CHECK(server.server().client_count() == 0);
    }
    SUBCASE("the server's") {
        ScriptedNode server{internet, tls_server, server_endpoint};
        const ClientNode client{internet, tls_client()};
        REQUIRE(internet.run_until([&] { return server.count<session::KeyMessageReceived>() == 1; }));
        server.introduce();
        server.say("PUSH_REPLY,cipher AES-256-GCM");
        REQUIRE(internet.run_until([&] { return client.connected(); }));
        swap_certificate(server, tls_server + "--cert gateway.crt --key gateway.key");
        server.session->accept_key();
        server.session->renegotiate(internet.now());
        internet.run_for(1s);
        internet.log += client.last<Ended>().reason;
    }
    CHECK(internet.logged("changed its certificate"));
}

TEST_CASE("a client cannot keep its tunnel by stalling or restarting a renegotiation") {
    Internet internet;
    const ServerNode server{internet, tls_server + "--reneg-sec 10"};
    ScriptedNode client{internet, tls_client(), scripted_client};
    join_as_scripted(internet, client);
    REQUIRE(internet.run_until([&] { return client.count<session::Renegotiating>() == 1; }));
    for (int i = 0; i < 13; ++i) {
        internet.run_for(5s);
        client.session->renegotiate(internet.now());
    }
    CHECK(server.server().client_count() == 0);
    CHECK(internet.logged("did not finish in time"));
}

TEST_CASE("a kicked client is forgotten in time, whatever it goes on sending") {
    Internet internet;
    ServerNode server{internet, tls_server};
    ScriptedNode client{internet, tls_client(), scripted_client};
    join_as_scripted(internet, client);
    client.use_key(first_client_terms);
    internet.tap = [](Datagram& datagram) { return datagram.to == server_endpoint; };  // so it acknowledges nothing
    server.server().kick(0, internet.now());
    for (int i = 0; i < 6; ++i) {
        client.say("EXIT");
        client.send_inner(ip("10.8.0.2"), ip("10.8.0.1"));
        internet.run_for(1s);
    }
    CHECK(server.delivered == 0);
    CHECK(server.server().session_count() == 0);
}

TEST_CASE("a revocation drops that client and no other") {
    Internet internet;
    ServerNode server{internet, tls_server};
    const ClientNode alice{internet, tls_client("alice"), 1};
    ClientNode bob{internet, tls_client("bob"), 2};
    internet.run_for(1s);
    server.profile.keys->tls->set_revocations(revocation_of("alice"), std::time(nullptr));
    server.server().drop_revoked(internet.now());
    CHECK(exchange_packets(internet, bob, server));
    CHECK(alice.last<Ended>().cause == Ended::Cause::auth_failed);
    CHECK(server.server().client_count() == 1);
}

TEST_CASE("a reload drops a client whose key, CA, fingerprint or name it no longer takes, and no other") {
    struct Case {
        std::string before;
        std::string after;
        std::string client;
        bool stays;
    };
    const auto pin = [](const std::string& name) {
        Internet internet;
        const ServerNode server{internet, tls_server};
        const ClientNode client{internet, tls_client(name)};
        internet.run_for(1s);
        const crypto::Fingerprint fingerprint = server.last<server::Joined>().client->identity.chain.at(0).sha256;
        return "--peer-fingerprint " + crypto::format_fingerprint(fingerprint) + " ";
    };
    const std::string dialler = "--secret key --remote 192.0.2.1";
    const std::string anonymous = "--client --remote 192.0.2.1 --ca ca.crt --auth-user-pass login";
    const std::string optional = tls_server + checks_passwords + "--verify-client-cert optional";
    for (const Case& row : std::vector<Case>{
             {"--secret key", "--secret key", dialler, true},
             {"--secret key", "--secret other-key", dialler, false},
             {tls_server, tls_server + "--cert gateway.crt --key gateway.key", tls_client(), true},
             {tls_server, tls_server + "--ca stranger.crt", tls_client(), false},
             {tls_server + pin("alice") + pin("bob"), tls_server + pin("alice"), tls_client(), true},
             {tls_server + pin("alice") + pin("bob"), tls_server + pin("bob"), tls_client(), false},
             {tls_server, tls_server + "--verify-x509-name bob name", tls_client(), false},
             {optional, optional, anonymous, true},
             {optional, tls_server + checks_passwords, anonymous, false},
         }) {
        // In mid-handshake the session has the old rules, and has yet to say who it is.
        for (const Duration connecting : {Duration{35ms}, Duration{1s}}) {
            Internet internet;
            ServerNode server{internet, row.before};
            const ClientNode client{internet, row.client};
            internet.run_for(connecting);
            REQUIRE(server.server().session_count() == 1);
            REQUIRE(server.reload(row.after) == "");
            internet.run_for(1s);
            INFO(row.after, "\n", internet.log);
            CHECK(server.server().client_count() == (row.stays ? 1 : 0));
            CHECK((client.count<Ended>() == 0) == row.stays);
        }
    }
}

TEST_CASE("a client cannot choose its address where addresses may be fixed for others") {
    for (const char* fixing : {"", "--script-security 2 --client-connect /bin/true"}) {
        Internet internet;
        const ServerNode server{internet, tls_server + fixing};
        ScriptedNode client{internet, tls_client(), scripted_client};
        REQUIRE(client.shake_hands());
        PeerInfo info = PeerInfo::ours(*client.profile.config);
        info.set(last_address_variable, "10.8.0.200");
        client.session->send_key_message({.peer_info = info.serialize()});
        client.settle();
        internet.run_for(1s);
        CHECK(server.last<server::Joined>().client->ipv4->local.address ==
              ip(*fixing == '\0' ? "10.8.0.200" : "10.8.0.2"));
    }
}

TEST_CASE("a second device with the same certificate displaces the first, and both ends say why") {
    Internet internet;
    const ServerNode server{internet, tls_server};
    const ClientNode first{internet, tls_client(), 1};
    internet.run_for(1s);
    const ClientNode second{internet, tls_client(), 2};
    internet.run_for(1s);
    CHECK(server.server().client_count() == 1);
    CHECK(second.address() == first.address());
    CHECK(internet.logged("the same name has connected from"));
    CHECK(internet.logged("the server says: another connection"));
}

TEST_CASE("a full server, an empty pool and a disabled client each refuse") {
    for (const char* limit :
         {"--max-clients 1", "--server 10.8.0.0 255.255.255.0 nopool --ifconfig-pool 10.8.0.2 10.8.0.2", ""}) {
        Internet internet;
        ServerNode server{internet, tls_server + limit + " --client-config-dir ccd"};
        if (*limit == '\0') server.circumstances.files["/ccd/bob"] = "disable";
        const ClientNode alice{internet, tls_client("alice"), 1};
        internet.run_for(1s);
        const ClientNode bob{internet, tls_client("bob"), 2};
        internet.run_for(1s);
        CHECK(alice.connected());
        CHECK(bob.last<Ended>().cause == (*limit == '\0' ? Ended::Cause::auth_failed : Ended::Cause::restart));
        CHECK(server.server().client_count() == 1);
    }
}

TEST_CASE("no credentials go to a server that tls-verify has not approved") {
    Internet internet;
    const ServerNode server{internet, tls_server};
    ClientNode client{internet, tls_client() + "--script-security 2 --tls-verify /bin/judge"};
    // The first handshake's approval comes when it has been replaced by another, which is refused.
    client.circumstances.script = [&](const Script& script) {
        const bool is_first = client.count<peering::VerifyServer>() == 1 || script.arguments.front() == "1";
        return std::pair{script.arguments.front() == "1" ? 0s : 2s, ScriptResult{is_first}};
    };
    internet.run_for(1s);
    client.feed(Signal::usr1);
    internet.run_for(2500ms);
    CHECK(client.last<Ended>().cause == Ended::Cause::tls_failed);
    CHECK(server.count<server::CheckIdentity>() == 0);
}

TEST_CASE("a hostile server cannot choose a cipher outside our list, or keep us pending for ever") {
    Internet internet;
    ScriptedNode server{internet, tls_server, server_endpoint};
    const ClientNode client{internet, tls_client() + "--reneg-sec 200"};
    REQUIRE(internet.run_until([&] { return server.count<session::KeyMessageReceived>() == 1; }));
    server.introduce();
    server.session->accept_key();
    SUBCASE("cipher") {
        server.say("PUSH_REPLY,ifconfig 10.8.0.2 10.8.0.1,cipher none");
        internet.run_for(1s);
        CHECK(client.last<Ended>().cause == Ended::Cause::bad_push);
    }
    SUBCASE("pending") {
        for (int i = 0; i < 17; ++i) {
            CHECK(client.count<Ended>() == (internet.now() < Instant{1h} + 160s ? 0 : 1));
            server.say("AUTH_PENDING,timeout 4000");
            internet.run_for(11s);
        }
    }
    CHECK(client.count<peering::Connected>() == 0);
}

TEST_CASE("HALT ends a client for good") {
    Internet internet;
    ScriptedNode server{internet, tls_server, server_endpoint};
    const ClientNode client{internet, tls_client()};
    REQUIRE(internet.run_until([&] { return server.count<session::KeyMessageReceived>() == 1; }));
    server.introduce();
    server.say("HALT,go\naway");
    internet.run_for(1s);
    CHECK(client.last<Ended>().cause == Ended::Cause::halt);
    CHECK(client.last<Ended>().reason.find('\n') == std::string::npos);
}

TEST_CASE("the old key works after a renegotiation, until tran-window has passed") {
    Internet internet;
    const ServerNode server{internet, tls_server + "--tran-window 20"};
    ScriptedNode client{internet, tls_client(), scripted_client};
    join_as_scripted(internet, client);
    client.use_key(first_client_terms);
    client.session->renegotiate(internet.now());
    REQUIRE(client.shake_hands());
    client.introduce();
    for (const Duration pause : {15s, 10s}) {
        internet.run_for(pause);
        client.send_inner(ip("10.8.0.2"), ip("10.8.0.1"));
        internet.run_for(100ms);
        CHECK(server.delivered == 1);
    }
    CHECK(server.server().client_count() == 1);
}

TEST_CASE("a client with no login reaches the script only under auth-user-pass-optional") {
    for (const char* optional : {"", "--auth-user-pass-optional"}) {
        Internet internet;
        const ServerNode server{internet, tls_server + checks_passwords + optional};
        const ClientNode client{internet, tls_client()};
        internet.run_for(1s);
        CHECK(server.count<server::CheckIdentity>() == (*optional == '\0' ? 0 : 1));
    }
}

TEST_CASE("no token goes to a renegotiation whose password has yet to be checked") {
    Internet internet;
    ServerNode server{internet, tls_server + checks_passwords + "--auth-gen-token 3600 30"};
    ScriptedNode client{internet, tls_client(), scripted_client};
    join_as_scripted(internet, client, {"carol", "hunter2"});
    const std::string before = client.texts();
    server.intercept = is_a<server::CheckIdentity>;
    client.session->renegotiate(internet.now());
    REQUIRE(client.shake_hands());
    client.introduce({"carol", "a guess"});
    internet.run_for(40s);
    REQUIRE(client.count<session::KeyMessageReceived>() == 2);
    CHECK(client.texts() == before);
}

TEST_CASE("a token that has yet to be sent does not go to whoever makes the next handshake") {
    Internet internet;
    const ServerNode server{internet, tls_server + checks_passwords + "--auth-gen-token"};
    ScriptedNode client{internet, tls_client(), scripted_client};
    REQUIRE(client.shake_hands());
    // The push waits for the ack of the server's key message.
    internet.tap = [](Datagram& datagram) {
        return datagram.to != server_endpoint || datagram.opcode() != Opcode::ack;
    };
    client.introduce({"carol", "hunter2"});
    REQUIRE(internet.run_until([&] { return server.server().client_count() == 1; }));
    internet.run_for(1s);
    REQUIRE(client.texts().empty());

    internet.tap = {};
    client.session->accept_key();
    client.session->wrap_renegotiations();
    client.session->renegotiate(internet.now());
    client.settle();
    REQUIRE(client.shake_hands());
    client.introduce({"carol", "SESS_ID_AT_guess"});
    internet.run_for(1s);
    CHECK(client.texts() == "AUTH_FAILED\n");
}

TEST_CASE("a token under an overridden user name does not free a client of its file") {
    Internet internet;
    ServerNode server{
        internet, tls_server + checks_passwords + "--auth-gen-token --username-as-common-name --client-config-dir ccd"};
    server.circumstances.files["/ccd/dave"] = "override-username carol\nallow 172.16.1.10";
    ScriptedNode first{internet, tls_client(), scripted_client};
    join_as_scripted(internet, first, {"dave", "hunter2"});
    const std::string push = first.texts();
    const std::string_view rest = std::string_view{push}.substr(push.find("SESS_ID_AT_"));
    const Login by_token{"carol", crypto::SecretText{rest.substr(0, rest.find_first_of(",\n"))}};

    first.session->renegotiate(internet.now());
    REQUIRE(first.shake_hands());
    first.introduce(by_token);
    ScriptedNode second{internet, tls_client(), {scripted_client.address, 4001}};
    REQUIRE(second.shake_hands());
    second.introduce(by_token);
    internet.run_for(1s);
    CHECK(first.texts().find("AUTH_FAILED") == std::string::npos);
    CHECK(second.texts() == "AUTH_FAILED\n");
}

TEST_CASE("a token ages by the wall clock, also when that is set, and external-auth leaves it to the script") {
    for (const std::string external : {"", "external-auth"}) {
        Internet internet;
        ServerNode server{internet, tls_server + checks_passwords + "--auth-gen-token 3600 " + external};
        ScriptedNode first{internet, tls_client(), scripted_client};
        join_as_scripted(internet, first, {"carol", "hunter2"});
        const std::string push = first.texts();
        const std::size_t start = push.find("SESS_ID_AT_");
        const std::string token = push.substr(start, push.find_first_of(",\n", start) - start);

        std::uint16_t port = scripted_client.port;
        const auto log_in_after_a_step = [&](UnixTime seconds) {
            server.circumstances.boot_time = simulated_boot_time + seconds;
            ScriptedNode client{internet, tls_client(), {scripted_client.address, ++port}};
            REQUIRE(client.shake_hands());
            client.introduce({"carol", crypto::SecretText{std::string_view{token}}});
            internet.run_for(1s);
            return client.texts();
        };
        CHECK(log_in_after_a_step(3000).starts_with("PUSH_REPLY"));
        CHECK(server.last<server::CheckIdentity>().password.has_value() == !external.empty());
        CHECK(log_in_after_a_step(3700).starts_with(external.empty() ? "AUTH_FAILED,SESSION" : "PUSH_REPLY"));
    }
}
