// A front end that chooses where to dial, and is told what the server echoes.

#include <doctest/doctest.h>

#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

DialQuestion open_dial_question(const ClientNode& client) {
    return client.effects.last<effect::AskWhereToDial>().question.value();
}

void send_to(ClientNode& client, const std::string& host) {
    DialAnswer answer{open_dial_question(client).remote};
    answer.remote.host = host;
    client.feed(answer);
}

}  // namespace

TEST_CASE("nothing is dialled before the front end answers, and a change holds for one attempt") {
    Internet internet;
    const ServerNode server{internet, tls_server};
    ClientNode client{internet, tls_client() + "--persist-remote-ip"};
    client.front_end.chooses_remote = true;
    internet.run_for(1s);
    client.feed(input::NetworkChanged{});
    internet.run_for(5min);
    CHECK(client.effects.count<effect::AskWhereToDial>() == 1);
    CHECK(client.effects.count<effect::OpenLink>() == 0);
    send_to(client, "192.0.2.1");
    REQUIRE(internet.run_until([&] { return client.connected(); }));

    client.feed(DialAnswer{{"192.0.2.66"}});  // to no question
    CHECK(client.effects.count<effect::OpenLink>() == 1);

    for (int round = 0; round < 2; ++round) {
        client.feed(Signal::usr1);
        internet.run_for(1s);
        CHECK(open_dial_question(client).remote.host == "192.0.2.1");
        send_to(client, "192.0.2.9");
        CHECK(client.effects.last<effect::OpenLink>().first_hop.address == ip("192.0.2.9"));
    }
}

TEST_CASE("skipping goes by the configuration's order, and uses up no tries") {
    Internet internet;
    ClientNode client{internet,
                      tls_client() + "--remote b --remote c --remote d --remote-random --connect-retry-max 1"};
    client.front_end.chooses_remote = true;
    internet.run_for(1s);
    for (std::size_t skip = 1; skip < 10; ++skip) {
        const std::size_t entry = open_dial_question(client).entry;
        client.feed(DialAnswer{.skip = skip});
        CHECK(open_dial_question(client).entry == (entry + skip) % 4);
    }
    client.feed(Signal::term);
    CHECK_FALSE(client.effects.last<effect::AskWhereToDial>().question);
    CHECK(client.exit_code() == ExitCode::success);
}

TEST_CASE("behind a front end's proxy, no server's name is looked up") {
    Internet internet;
    ClientNode client{internet, tls_client() + "--remote hidden.test"};
    client.front_end = {.chooses_remote = true, .chooses_proxy = true};
    internet.run_for(1s);
    send_to(client, "other.test");
    DialQuestion question = open_dial_question(client);
    REQUIRE(question.about == DialQuestion::About::proxy);
    question.remote.proxy = ProxyConfig{ProxyConfig::Kind::socks5, "192.0.2.7", 1080};
    client.feed(DialAnswer{question.remote});
    internet.run_for(1s);
    CHECK(client.effects.count<effect::Resolve>() == 0);
    CHECK(client.effects.last<effect::OpenLink>().first_hop == Endpoint{ip("192.0.2.7"), 1080});
    CHECK(client.effects.last<effect::OpenLink>().to.host == "other.test");
}

TEST_CASE("a push is echoed once, and not again at an update") {
    Internet internet;
    const std::string flags = tls_server + "--push 'echo msg hello' ";
    ServerNode server{internet, flags};
    const ClientNode client{internet, tls_client() + "--echo mine"};
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    REQUIRE(server.reload(flags + "--push 'route 10.2.0.0 255.255.0.0'") == "");
    REQUIRE(internet.run_until([&] { return client.count<peering::Connected>() == 2; }));
    CHECK(client.effects.count<effect::Echo>() == 1);
    CHECK(client.effects.last<effect::Echo>().lines == std::vector<std::string>{"msg hello"});
}

TEST_CASE("a front end that goes leaves the kill switch on, unless it has said SIGTERM") {
    for (const Signal signal : {Signal::abandon, Signal::usr1, Signal::term}) {
        Internet internet;
        const ServerNode server{internet, tls_server};
        ClientNode client{internet, tls_client() + "--kill-switch --remap-usr1 SIGTERM"};
        REQUIRE(internet.run_until([&] { return client.connected(); }));
        client.feed(signal);
        client.feed(Signal::abandon);
        internet.run_for(2s);
        CHECK(client.exit_code() == ExitCode::success);
        CHECK(client.host.has_kill_switch == (signal != Signal::term));
    }
}
