// A key on a card: its PIN, and the handshakes that wait for it.

#include <doctest/doctest.h>

#include "tests/unit/support/simulation/nodes.hpp"
#include "tests/unit/support/test_pki.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

const std::string key_on_card = "--key pkcs11:id=%01 ";

void card_says(TunnelNode& node, KeyReply reply) {
    node.feed(input::KeyUsed{node.effects.last<effect::UseKey>().ticket, std::move(reply)});
}

void card_says(TunnelNode& node, KeyReply::Outcome outcome) {
    card_says(node, {outcome, {}, "work"});
}

void await_request(Internet& internet, TunnelNode& node, std::size_t number) {
    INFO(internet.log);
    REQUIRE(internet.run_until([&] { return node.effects.count<effect::UseKey>() == number; }, 100s));
}

void card_signs(TunnelNode& node, const std::string& name) {
    const crypto::SecretText key = simulated_config(tls_client(name)).tls.settings.key.value().content;
    card_says(node, sign_as_holder(key, node.effects.last<effect::UseKey>().signature.value()));
}

void type_pin(TunnelNode& node, const char* pin) {
    node.feed(input::Answer{{{}, pin}});
}

}  // namespace

TEST_CASE("traffic goes on while a rekey waits for the card") {
    Internet internet;
    ServerNode server{internet, tls_server};
    ClientNode client{internet, tls_client() + key_on_card + "--reneg-sec 30"};
    card_says(client, KeyReply::Outcome::done);
    for (const std::size_t request : {2, 3, 4}) {
        await_request(internet, client, request);
        internet.run_for(20s);
        CHECK(client.connected() == (request > 2));
        if (request > 2) CHECK(exchange_packets(internet, client, server));
        card_signs(client, "alice");
    }
    internet.run_for(1s);
    CHECK(exchange_packets(internet, client, server));
    CHECK(client.count<peering::Ended>() == 0);
}

TEST_CASE("a server's card signs for one client at a time, and not for one that has gone") {
    Internet internet;
    ServerNode server{internet, tls_server + key_on_card};
    card_says(server, KeyReply::Outcome::done);
    const ClientNode alice{internet, tls_client(), 1};
    internet.run_for(1s);
    std::optional<ClientNode> gone{std::in_place, internet, tls_client(), 2};
    internet.run_for(1s);
    const ClientNode bob{internet, tls_client("bob"), 3};
    internet.run_for(1s);
    gone.reset();
    server.feed(input::Kick{1, false});
    internet.run_for(6s);

    CHECK(server.effects.count<effect::UseKey>() == 2);
    card_signs(server, "server");
    card_signs(server, "server");
    CHECK(internet.run_until([&] { return alice.connected() && bob.connected(); }));
    CHECK(server.effects.count<effect::UseKey>() == 3);

    CHECK(server.reload(tls_server + key_on_card + "--max-clients 9").empty());
    CHECK(server.reload(tls_server + "--key pkcs11:id=%02").find("only when the process is restarted") !=
          std::string::npos);
}

TEST_CASE("a holder that stays silent is reported, and its late answer is not taken for the next") {
    Internet internet;
    const ServerNode server{internet, tls_server};
    ClientNode client{internet, tls_client() + key_on_card};
    card_says(client, KeyReply::Outcome::done);
    await_request(internet, client, 2);
    const Ticket first = client.effects.last<effect::UseKey>().ticket;
    const SignatureRequest old = client.effects.last<effect::UseKey>().signature.value();
    await_request(internet, client, 3);
    const Buffer late = sign_as_holder(simulated_config(tls_client()).tls.settings.key.value().content, old).data;
    CHECK(old.is_met_by(late));
    CHECK_FALSE(client.effects.last<effect::UseKey>().signature.value().is_met_by(late));
    CHECK(internet.log.find("did not sign in time") != std::string::npos);
    client.feed(input::KeyUsed{first, {KeyReply::Outcome::done, {1}}});
    card_signs(client, "alice");
    CHECK(internet.run_until([&] { return client.connected(); }));
    CHECK(client.count<peering::Ended>() == 1);
}

TEST_CASE("a PIN that the card has refused never reaches it again") {
    Internet internet;
    bool on_file = false;
    SUBCASE("typed") {}
    SUBCASE("from askpass") {
        on_file = true;
    }
    ClientNode client{internet,
                      tls_client() + key_on_card + (on_file ? "--askpass login" : ""),
                      1,
                      {.asker = Machine::Asker::terminal}};
    card_says(client, KeyReply::Outcome::needs_pin);
    if (!on_file) type_pin(client, "carol");
    CHECK(client.effects.last<effect::UseKey>().pin == "carol");
    card_says(client, KeyReply::Outcome::wrong_pin);
    if (!on_file) {
        type_pin(client, "another");
        card_says(client, KeyReply::Outcome::wrong_pin);
        CHECK(client.effects.last<effect::AskTerminal>().prompt == "Enter work token Password:");
        type_pin(client, "carol");
    }
    CHECK(client.exit_code() == ExitCode::auth_failed);
    CHECK(client.effects.count<effect::UseKey>() == (on_file ? 2 : 3));
    CHECK(internet.log.find("carol") == std::string::npos);
}

TEST_CASE("no PIN is made up when it is empty, or nobody can be asked") {
    Internet internet;
    ClientNode asked{internet, tls_client() + key_on_card, 1, {.asker = Machine::Asker::front_end}};
    ClientNode alone{internet, tls_client() + key_on_card, 2};
    for (ClientNode* client : {&asked, &alone}) {
        card_says(*client, KeyReply::Outcome::needs_pin);
        type_pin(*client, "");
        CHECK(client->effects.count<effect::UseKey>() == 1);
    }
    CHECK(asked.exit_code() == ExitCode::auth_failed);
    CHECK(alone.exit_code() == ExitCode::bad_config);
}

TEST_CASE("a PIN that is typed after its handshake has ended serves the next") {
    Internet internet;
    std::optional<ServerNode> server{std::in_place, internet, tls_server};
    ClientNode client{internet, tls_client() + key_on_card, 1, {.asker = Machine::Asker::terminal}};
    card_says(client, KeyReply::Outcome::done);
    await_request(internet, client, 2);
    card_says(client, KeyReply::Outcome::needs_pin);
    server.reset();
    internet.run_for(70s);
    type_pin(client, "1234");
    CHECK(client.effects.last<effect::UseKey>().pin == "1234");
    card_says(client, KeyReply::Outcome::done);
    server.emplace(internet, tls_server);
    await_request(internet, client, 4);
    card_signs(client, "alice");
    CHECK(internet.run_until([&] { return client.connected(); }));
}

TEST_CASE("a running server that has no PIN to give fails only the handshake") {
    Internet internet;
    std::optional<KeyReply::Outcome> verdict;
    SUBCASE("nobody can be asked") {}
    SUBCASE("askpass is stale") {
        verdict = KeyReply::Outcome::wrong_pin;
    }
    SUBCASE("the login fails in another way") {
        verdict = KeyReply::Outcome::login_failed;
    }
    ServerNode server{internet, tls_server + key_on_card + (verdict ? "--askpass login" : "")};
    card_says(server, KeyReply::Outcome::done);
    ClientNode alice{internet, tls_client(), 1};
    await_request(internet, server, 2);
    card_signs(server, "server");
    const ClientNode caller{internet, tls_client("bob"), 2};
    await_request(internet, server, 3);
    card_says(server, KeyReply::Outcome::needs_pin);
    if (verdict) card_says(server, *verdict);
    await_request(internet, server, verdict ? 5 : 4);
    card_says(server, KeyReply::Outcome::needs_pin);
    CHECK_FALSE(server.effects.last<effect::UseKey>().pin);
    internet.run_for(1s);
    CHECK(internet.log.find("the PIN") != std::string::npos);
    CHECK_FALSE(server.exit_code());
    CHECK(exchange_packets(internet, alice, server));
}

TEST_CASE("a front end is told of a wrong PIN, and SIGHUP does not forget it") {
    Internet internet;
    const ServerNode server{internet, tls_server};
    ClientNode client{internet, tls_client() + key_on_card, 1, {.asker = Machine::Asker::front_end}};
    client.flags_on_disk = tls_client() + key_on_card;
    card_says(client, KeyReply::Outcome::done);
    await_request(internet, client, 2);
    card_says(client, KeyReply::Outcome::needs_pin);
    type_pin(client, "0000");
    const input::KeyUsed verdict{client.effects.last<effect::UseKey>().ticket,
                                 {KeyReply::Outcome::wrong_pin, {}, "work"}};
    bool is_late = false;
    SUBCASE("the card answers first") {}
    SUBCASE("the signal comes first") {
        is_late = true;
    }
    if (!is_late) client.feed(verdict);
    client.feed(Signal::hup);
    await_request(internet, client, 4);
    if (is_late) client.feed(verdict);
    CHECK(client.effects.last<effect::Rejected>().card == "work");
    card_says(client, KeyReply::Outcome::needs_pin);
    type_pin(client, "0000");
    CHECK(client.effects.count<effect::UseKey>() == 4);
}

TEST_CASE("a server's card signs for a rekey before those who wait to get in") {
    Internet internet;
    ServerNode server{internet, tls_server + key_on_card};
    card_says(server, KeyReply::Outcome::done);
    const ClientNode alice{internet, tls_client() + "--reneg-sec 30", 1};
    await_request(internet, server, 2);
    card_signs(server, "server");
    internet.run_for(5s);
    const ClientNode first{internet, tls_client("bob"), 2};
    internet.run_for(1s);
    const ClientNode second{internet, tls_client("bob"), 3};
    internet.run_for(30s);
    card_signs(server, "server");
    card_signs(server, "server");
    internet.run_for(1s);
    CHECK(first.connected());
    CHECK(second.count<peering::Connected>() == 0);
    card_signs(server, "server");
    CHECK(internet.run_until([&] { return second.connected(); }));
}

TEST_CASE("a SIGHUP that comes while the card is being opened takes effect once it is open") {
    Internet internet;
    ClientNode client{internet, tls_client() + key_on_card};
    client.flags_on_disk = tls_client() + key_on_card;
    client.feed(Signal::hup);
    card_says(client, KeyReply::Outcome::done);
    internet.run_for(5s);
    CHECK(client.effects.count<effect::Restart>() == 1);
}
