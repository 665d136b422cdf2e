// Where a login comes from, and what follows its rejection.

#include <doctest/doctest.h>

#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

const std::string checking_server = tls_server + "--script-security 3 --auth-user-pass-verify /check via-env ";
const Circumstances at_a_terminal{.asker = Machine::Asker::terminal};

/// A script that takes this password, `uses` times, and otherwise gives the reason.
Circumstances taking(std::string_view password, int uses = 1000, const std::string& reason = {}) {
    return {.script = [=](const Script& script) mutable {
        const Environment::value_type wanted{"password", password};
        const bool is_right = std::ranges::count(script.environment, wanted) > 0 && uses-- > 0;
        return std::pair{1ms, ScriptResult{is_right, "says no", reason}};
    }};
}

void type(ClientNode& client, std::string_view prompt, std::string_view line) {
    REQUIRE(client.effects.last<effect::AskTerminal>().prompt.find(prompt) != std::string::npos);
    client.feed(input::Answer{{{}, crypto::SecretText{line}}});
}

void log_in(ClientNode& client, std::string_view password) {
    type(client, "Username", "carol");
    type(client, "Password", password);
}

/// Leaves the client with a stalled session, and a server that will not take its password again.
void lose_the_session(Internet& internet, std::optional<ServerNode>& server, ClientNode& client) {
    INFO(internet.log);
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    internet.run_for(1s);
    server.emplace(internet, checking_server, taking("another"));
    client.send_inner(client.address(), ip("10.8.0.1"));
    REQUIRE(internet.run_until([&] { return internet.logged("staying with the old session"); }));
}

}  // namespace

TEST_CASE("nothing is dialled while the user types, and auth-retry decides what follows a rejection") {
    Internet internet;
    const ServerNode server{internet, checking_server, taking("right")};
    const auto rejected = [&](const std::string& retry) {
        auto client =
            std::make_unique<ClientNode>(internet, tls_client() + "--auth-user-pass " + retry, 1, at_a_terminal);
        internet.run_for(5min);
        CHECK(client->effects.count<effect::OpenLink>() == 0);
        log_in(*client, "wrong");
        internet.run_for(500ms);
        return client;
    };
    SUBCASE("none") {
        CHECK(rejected("")->exit_code() == ExitCode::auth_failed);
    }
    SUBCASE("interact") {
        const auto client = rejected("--auth-retry interact");
        log_in(*client, "right");
        CHECK(internet.run_until([&] { return client->connected(); }, 1s));
    }
    SUBCASE("nointeract") {
        const auto client = rejected("--auth-retry nointeract");
        internet.run_for(1min);
        CHECK(server.count<server::CheckIdentity>() == 6);  // after 1, 2, 4, 8 and 16 s
        CHECK(client->effects.count<effect::AskTerminal>() == 2);
    }
}

TEST_CASE("a dynamic challenge is answered in a second login, which is not kept") {
    Internet internet;
    const ServerNode server{internet, checking_server, taking("CRV1::id::123", 1, "CRV1:R,E:id:Y2Fyb2w=:Your code")};
    ClientNode client{internet, tls_client() + "--auth-user-pass", 1, at_a_terminal};
    log_in(client, "first factor");
    internet.run_for(1s);
    type(client, "Your code", "123");
    REQUIRE(internet.run_until([&] { return client.connected(); }, 1s));
    client.circumstances.asker = Machine::Asker::nobody;
    CHECK(client.reload(tls_client() + "--auth-user-pass").starts_with("this needs a new login"));
}

TEST_CASE("a login that cannot be repeated ends the tunnel only when the old session has had its time") {
    Internet internet;
    std::optional<ServerNode> server{std::in_place, internet, checking_server, taking("hunter2")};
    ClientNode client{internet, tls_client() + "--auth-user-pass login"};
    lose_the_session(internet, server, client);
    internet.run_for(19s);
    CHECK_FALSE(client.exit_code());
    internet.run_for(2s);
    CHECK(client.exit_code() == ExitCode::auth_failed);
}

TEST_CASE("a fresh start is not ended by an earlier attempt's refusal") {
    Internet internet;
    std::optional<ServerNode> server{std::in_place, internet, checking_server, taking("hunter2")};
    ClientNode client{internet, tls_client() + "--auth-user-pass login"};
    lose_the_session(internet, server, client);
    server.reset();
    client.feed(Signal::usr1);
    internet.run_for(1min);
    CHECK_FALSE(client.exit_code());
}

TEST_CASE("RESTART without [P] has the password asked for again, where there is somebody to ask") {
    struct Case {
        std::string order;
        std::string flags;
        std::string pushed;
        bool is_attended;
        bool asks;
    };
    for (const Case& each : std::vector<Case>{{"RESTART", "", "", true, true},
                                              {"RESTART,[N]Please", "", "", true, true},
                                              {"RESTART,[P]", "", "", true, false},
                                              {"RESTART,[NP]", "", "", true, false},
                                              {"RESTART", "", "", false, false},
                                              {"RESTART", "login", "", true, false},
                                              {"RESTART", "--auth-retry nointeract", "", true, false},
                                              {"RESTART", "", ",auth-token ticket", true, false}}) {
        Internet internet;
        INFO(each.order, " ", each.flags, each.pushed, " ", each.is_attended);
        std::optional<ScriptedNode> first{std::in_place, internet, tls_server, server_endpoint};
        ClientNode client{internet, tls_client() + "--auth-user-pass " + each.flags, 1, at_a_terminal};
        if (each.flags != "login") log_in(client, "hunter2");
        REQUIRE(internet.run_until([&] { return first->count<session::KeyMessageReceived>() == 1; }));
        first->introduce();
        first->say("PUSH_REPLY,ifconfig 10.8.0.2 10.8.0.1,cipher AES-256-GCM" + each.pushed);
        REQUIRE(internet.run_until([&] { return client.connected(); }));

        if (!each.is_attended) client.circumstances.asker = Machine::Asker::nobody;
        const std::size_t questions = client.effects.count<effect::AskTerminal>();
        first->say(each.order);
        REQUIRE(internet.run_until([&] { return !client.connected(); }));
        first.reset();
        const ServerNode second{internet, checking_server, taking(each.pushed.empty() ? "hunter2" : "ticket")};
        internet.run_for(5s);
        CHECK((client.effects.count<effect::AskTerminal>() > questions) == each.asks);
        CHECK(client.connected() == !each.asks);
    }
}

TEST_CASE("our server never costs its clients their password") {
    Internet internet;
    std::string flags = checking_server;
    SUBCASE("one remote") {}
    SUBCASE("the next remote") {
        flags += "--explicit-exit-notify 2";
    }
    SUBCASE("a time limit") {
        flags += "--session-timeout 7";
    }
    ServerNode server{internet, flags, taking("right")};
    server.flags_on_disk = flags;
    ClientNode client{internet, tls_client() + "--auth-user-pass", 1, at_a_terminal};
    log_in(client, "right");
    for (const Signal signal : {Signal::usr1, Signal::hup}) {
        internet.run_for(10s);
        const std::size_t connections = client.count<peering::Connected>();
        server.feed(signal);
        CHECK(internet.run_until([&] { return client.count<peering::Connected>() > connections; }));
    }
    CHECK(client.effects.count<effect::AskTerminal>() == 2);
}

TEST_CASE("a password that is to be forgotten is not sent again, and nor is its token") {
    Internet internet;
    const ServerNode server{internet, checking_server + "--auth-gen-token", taking("right")};
    ClientNode client{internet, tls_client() + "--auth-user-pass --auth-retry nointeract", 1, at_a_terminal};
    log_in(client, "right");
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    client.feed(input::ForgetPasswords{});
    client.feed(Signal::usr1);
    internet.run_for(5s);
    CHECK_FALSE(client.connected());
    log_in(client, "right");
    CHECK(internet.run_until([&] { return client.connected(); }));
}

TEST_CASE("a stop withdraws the question") {
    Internet internet;
    ClientNode client{internet, tls_client() + "--auth-user-pass", 1, at_a_terminal};
    client.feed(Signal::interrupt);
    CHECK(client.effects.count<effect::StopAsking>() == 1);
    CHECK(client.exit_code() == ExitCode::success);
}
