#include <doctest/doctest.h>

#include "core/client/server_messages.hpp"
#include "core/peering/options_string.hpp"
#include "core/server/client_push.hpp"
#include "core/server/gate.hpp"
#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using test::ip;

TEST_CASE("a pool gives owners their address back, and reuses the one that has been free longest") {
    AddressPool pool{{ip("10.0.0.2"), ip("10.0.0.4")}, 1};
    CHECK(pool.acquire("a") == ip("10.0.0.2"));
    CHECK(pool.acquire("b") == ip("10.0.0.3"));
    pool.release(ip("10.0.0.3"));
    pool.release(ip("10.0.0.2"));
    CHECK(pool.acquire("c", ip("10.0.0.2")) == ip("10.0.0.4"));  // a wish cannot take what is kept for another
    CHECK(pool.acquire("a") == ip("10.0.0.2"));
    CHECK(pool.acquire("d") == ip("10.0.0.3"));
    CHECK_FALSE(pool.acquire("b").has_value());
    CHECK_FALSE(pool.claim(ip("10.0.0.3")));
    CHECK_FALSE(pool.claim(ip("10.0.0.5")));
}

TEST_CASE("the pool file keeps OpenVPN's format, with commas in names and net30 blocks") {
    const test::Profile profile{test::tls_server + "--topology net30 --server-ipv6 fd00::/64"};
    Addressing addressing{*profile.config};
    addressing.load("Smith, J,10.8.0.12,fd00::1005\nold,10.8.0.8\nnonsense\nfar,192.168.0.4,\n", "pool");
    Assignment smith;
    Assignment fresh;
    REQUIRE(addressing.assign(Family::v4, smith, {}, "Smith, J"));
    REQUIRE(addressing.assign(Family::v4, fresh, {}, "\nunnamed"));
    CHECK(smith.address == InterfaceAddress{Network::host(ip("10.8.0.14")), ip("10.8.0.13")});
    CHECK(fresh.address->local.address == ip("10.8.0.6"));
    CHECK(addressing.save() == "Smith, J,10.8.0.12,fd00::1005\nold,10.8.0.8,\n");
}

TEST_CASE("a token is good for its user and its time only") {
    using State = Tokens::State;
    Tokens tokens{{.lifetime = 1000s}, 100s, crypto::KeyBlock{Buffer(256, 1)}};
    Tokens others{{}, 100s, crypto::KeyBlock{Buffer(256, 2)}};
    const TokenSession session{{7}, 5000};
    const crypto::SecretText token = tokens.issue("carol", "laptop", session, 5000);
    CHECK(tokens.check({"carol", token}, "laptop", 5200).state == State::valid);
    CHECK(tokens.check({"carol", token}, "laptop", 5201).state == State::expired);
    CHECK(tokens.check({"carol", tokens.issue("carol", "laptop", session, 5990)}, "laptop", 6000).state ==
          State::expired);
    CHECK(tokens.check({"carol", token}, "phone", 5000).state == State::invalid);
    CHECK(tokens.check({"carol", token}, "", 5000).state == State::invalid);
    CHECK(tokens.check({"dave", token}, "laptop", 5000).state == State::invalid);
    CHECK(others.check({"carol", token}, "laptop", 5000).state == State::invalid);
    CHECK(tokens.check({"carol", "hunter2"}, "laptop", 5000).state == State::absent);
    for (std::size_t size = 11; size < token.size(); ++size) {
        CHECK(tokens.check({"carol", token.substr(0, size)}, "laptop", 5000).state == State::invalid);
    }
}

TEST_CASE("one sender cannot crowd others out of the waiting room") {
    WaitingRoom room{{.total = 3, .per_sender = 2, .protection = 3s}};
    const Instant start{1h};
    room.add(1, ip("192.0.2.9"), start);
    room.add(2, ip("192.0.2.7"), start);
    room.add(3, ip("192.0.2.7"), start);
    CHECK_FALSE(room.make_room(ip("192.0.2.7"), start + 2s).admitted);
    CHECK(room.make_room(ip("192.0.2.7"), start + 3s).evict == 2);
    CHECK(room.make_room(ip("192.0.2.8"), start + 3s).evict == 1);
    room.remove(1);
    CHECK(room.make_room(ip("192.0.2.8"), start).admitted);
}

TEST_CASE("the cipher is the server's first that the client has, however old the client") {
    const std::vector<std::string> ours{"AES-256-GCM", "CHACHA20-POLY1305", "AES-256-CBC"};
    const auto choice = [&](const char* info, const char* options) {
        return choose_terms(ours, "BF-CBC", {PeerInfo::parse(info), options}).cipher;
    };
    CHECK(choice("IV_CIPHERS=aes-256-cbc:CHACHA20-POLY1305\n", "") == "CHACHA20-POLY1305");
    CHECK(choice("IV_NCP=2\n", "V4,cipher AES-256-CBC") == "AES-256-GCM");
    CHECK(choice("", "V4,cipher AES-256-CBC") == "AES-256-CBC");
    CHECK(choice("", "V4") == "BF-CBC");
    CHECK(choice("IV_CIPHERS=none\n", "V4,cipher AES-256-CBC").empty());
    CHECK(choice("", "V4,cipher [null-cipher]").empty());
}

TEST_CASE("a client is pushed only what it has said that it understands") {
    const test::Profile profile{test::tls_server + "--compress migrate"};
    const auto pushed = [&](const char* info, const char* options) {
        const Offer offer{PeerInfo::parse(info), options};
        return options_to_push(*profile.config, {}, {}, offer, choose_terms({"AES-256-GCM"}, "AES-256-CBC", offer));
    };
    CHECK(pushed("", "V4").empty());
    CHECK(pushed("", "V4,comp-lzo,") == PushedOptions{"comp-lzo no"});
    CHECK(pushed("IV_PROTO=14\nIV_NCP=2\nIV_COMP_STUBv2=1", "V4,comp-lzo,") ==
          PushedOptions{"compress stub-v2", "cipher AES-256-GCM", "key-derivation tls-ekm"});
    CHECK(pushed("IV_PROTO=990\nIV_NCP=2\nIV_MTU=1600", "V4") ==
          PushedOptions{"cipher AES-256-GCM", "protocol-flags cc-exit tls-ekm dyn-tls-crypt", "tun-mtu 1500"});
}

TEST_CASE("peer info cannot set other variables, carry control characters or grow without bound") {
    std::string text = "PATH=/tmp\nIV_A B=1\nIV_X=a\x1b[2Jb\nUV_LONG=" + std::string(600, 'x') + "\n";
    CHECK(PeerInfo::parse(text).variables() == PeerInfo::Variables{{"IV_X", "a\\x1b[2Jb"}});
    for (int i = 0; i < 500; ++i) text += "UV_" + std::to_string(i) + "=1\n";
    CHECK(PeerInfo::parse(text).variables().size() == 64);
}

TEST_CASE("a long push is cut into messages that fit, and joined again") {
    PushedOptions options;
    for (int i = 0; i < 120; ++i) options.push_back("route 10.20." + std::to_string(i) + ".0 255.255.255.0");
    PushCollector collector;
    const std::vector<std::string> messages = pack_push(push_reply, options);
    for (const std::string& message : messages) {
        CHECK(message.size() < 1024);
        const bool complete = collector.add(message.substr(push_reply.size())) == PushCollector::Progress::complete;
        CHECK(complete == (&message == &messages.back()));
    }
    CHECK(collector.take() == options);

    const std::string endless = std::string(1000, 'x') + ",push-continuation 2";
    int parts = 0;
    while (parts < 10'000 && collector.add(endless) == PushCollector::Progress::incomplete) ++parts;
    CHECK(parts < 3000);
}

TEST_CASE("a push update replaces options by name, and refuses what a live session cannot change") {
    PushedOptions options{"route a", "route b", "ping 10", "dhcp-option DNS x"};
    const PushedOptions wanted{"ping 10", "route c"};
    REQUIRE(apply_push_update(options, push_difference(options, wanted)));
    CHECK(options == wanted);
    CHECK(apply_push_update(options, {"?cipher none"}));
    CHECK_FALSE(apply_push_update(options, {"-route", "cipher none"}));
    CHECK(options == wanted);
}

TEST_CASE("a server's refusals and challenges are understood") {
    using peering::Ended;
    const Ended later = read_refusal("TEMP[backoff 7,advance no]:busy");
    CHECK(later.cause == Ended::Cause::restart);
    CHECK(later.backoff == 7s);
    CHECK(later.advance == Advance::same_address);
    const auto challenge = read_refusal("CRV1:R,E:abc:Y2Fyb2w=:Code: \x1b").challenge.value();
    CHECK(challenge.state == "abc");
    CHECK(challenge.user == "carol");
    CHECK(challenge.prompt == "Code: \\x1b");
    CHECK(challenge.echo);
    CHECK(read_restart("[NP]bye").advance == Advance::next_remote);
    CHECK(read_challenge("WEB_AUTH::https://x/y")->prompt == "https://x/y");
    CHECK(read_pending_timeout("timeout 300") == 300s);
    CHECK_FALSE(read_pending_timeout("timeout 99999999999999999999").has_value());
}
