// The second factor that `totp` in a client's file demands.

#include <doctest/doctest.h>

#include <list>

#include "core/base/format.hpp"
#include "core/client/credentials.hpp"
#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

const std::string first_phone = "GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ";
const std::string second_phone = "JBSWY3DPEHPK3PXP";
const std::string server_with_files = tls_server + "--client-config-dir /ccd ";
const std::string with_password_script = "--script-security 3 --auth-user-pass-verify /check via-env ";
const std::string admitted = "admitted";

/// A server on which alice is enrolled and bob is not. Its script, if it has one, takes only "hunter2" and tokens.
struct Office {
    explicit Office(const std::string& flags = {}) {
        server.emplace(internet, server_with_files + flags,
                       Circumstances{.files = {{"/ccd/alice", "totp " + first_phone}}, .script = judge});
    }

    std::string& file(const std::string& name) { return server->circumstances.files["/ccd/" + name]; }

    [[nodiscard]] std::string code(int steps_ahead = 0, const std::string& secret = first_phone) const {
        const UnixTime now = unix_time_at(internet.now(), simulated_boot_time);
        return std::string{std::string_view{crypto::TotpSecret::parse(secret).value().code(now / 30 + steps_ahead)}};
    }

    ScriptedNode& call(const std::string& name = "alice") {
        ScriptedNode& caller = callers.emplace_back(internet, tls_client(name), Endpoint{ip("198.51.9.9"), ++port});
        REQUIRE(caller.shake_hands());
        return caller;
    }

    /// `admitted`, or what the caller is told instead.
    std::string verdict_on(const ScriptedNode& caller) {
        REQUIRE(internet.run_until([&] { return !caller.texts().empty(); }, 2min));
        const std::string texts = caller.texts();
        if (const std::size_t start = texts.find("SESS_ID_AT_"); start != std::string::npos) {
            token = texts.substr(start, texts.find_first_of(",\n", start) - start);
        }
        return texts.starts_with("PUSH_REPLY") ? admitted : texts;
    }

    std::string log_in(std::string_view password, const std::string& name = "alice", const std::string& user = "me") {
        ScriptedNode& caller = call(name);
        caller.introduce({user, crypto::SecretText{password}});
        return verdict_on(caller);
    }

    bool refuses(std::string_view password, std::string_view with) {
        const std::string verdict = log_in(password);
        return verdict.starts_with("AUTH_FAILED") && verdict.find(with) != std::string::npos;
    }

    static std::pair<Duration, ScriptResult> judge(const Script& script) {
        const bool is_right = std::ranges::any_of(script.environment, [](const auto& variable) {
            return variable.first == "password" &&
                   (variable.second == "hunter2" || variable.second.starts_with("SESS"));
        });
        return {1ms, {is_right, "says no"}};
    }

    Internet internet;
    std::optional<ServerNode> server;
    std::list<ScriptedNode> callers;
    std::uint16_t port = 2000;
    std::string token;  ///< the latest that was pushed
};

std::string as_static_challenge(std::string_view password, std::string_view code) {
    return std::string{std::string_view{static_challenge_password({}, password, code)}};
}

}  // namespace

TEST_CASE("only a client with totp needs a code, which may be one step off") {
    Office office;
    CHECK(office.log_in("", "bob", "") == admitted);
    CHECK(office.token.empty());
    CHECK(office.log_in("", "alice", "").find("add auth-user-pass") != std::string::npos);
    CHECK(office.refuses(office.code(-2), "is wrong"));
    CHECK(office.refuses(office.code(2), "is wrong"));
    CHECK(office.server->count<server::Joined>() == 1);
    CHECK(office.server->report().failed_logins.count == 3);
    for (const int steps : {-1, 0, 1}) CHECK(office.log_in(office.code(steps)) == admitted);
    for (const std::string& secret : {first_phone, office.code(), office.code(2), office.token}) {
        CHECK_FALSE(office.internet.logged(secret));
    }
}

TEST_CASE("a code is taken in each form that apps send, and asked for if it is missing") {
    Office office;
    CHECK(office.refuses("my password", "CRV1:R,E:totp:bWU=:The 6-digit code"));
    CHECK(office.log_in("CRV1::totp::" + office.code(-1)) == admitted);
    CHECK(office.log_in(as_static_challenge("anything", office.code())) == admitted);
    CHECK(office.log_in(office.code(1).insert(3, " ")) == admitted);
}

TEST_CASE("a code works once, and a refused caller does not displace the client") {
    Office office;
    const std::string code = office.code();
    ScriptedNode& first = office.call();
    ScriptedNode& second = office.call();
    for (ScriptedNode* caller : {&first, &second})
        caller->introduce({"me", crypto::SecretText{std::string_view{code}}});
    CHECK(office.verdict_on(first) == admitted);
    CHECK(office.verdict_on(second).find("used up") != std::string::npos);
    CHECK(office.refuses(office.code(-1), "used up"));
    CHECK(office.server->count<server::Left>() == 0);

    SUBCASE("even under another name with the same secret") {
        office.file("bob") = office.file("alice");
        CHECK(office.log_in(code, "bob").find("used up") != std::string::npos);
    }
    SUBCASE("even after a restart, which holds nobody else up") {
        office.file("bob") = "totp " + second_phone;
        office.server.emplace(office.internet, server_with_files, Circumstances{office.server->circumstances});
        CHECK(office.refuses(code, "used up"));
        CHECK(office.log_in(office.code(0, second_phone), "bob") == admitted);
        CHECK(office.log_in(office.code(1)) == admitted);
    }
    SUBCASE("even after a restart with the clock set back") {
        office.file("bob") = "totp " + second_phone;
        office.internet.run_for(1h);
        REQUIRE(office.log_in(office.code(0, second_phone), "bob") == admitted);
        office.server->circumstances.boot_time -= 3600;
        office.server.emplace(office.internet, server_with_files, Circumstances{office.server->circumstances});
        CHECK(office.refuses(code, "used up"));
    }
    SUBCASE("and a server that cannot note that says so") {
        office.server->circumstances.refuses = [](const effect::HostChange&) { return true; };
        CHECK(office.log_in(office.code(1)) == admitted);
        CHECK(office.internet.logged("a restart would let this one-time code work again"));
    }
}

TEST_CASE("five wrong codes bring a pause, which doubles up to an hour and touches neither tokens nor others") {
    Office office;
    office.file("bob") = "totp " + second_phone;
    REQUIRE(office.log_in(office.code()) == admitted);
    const std::string token = office.token;
    for (int guess = 1; guess < 5; ++guess) CHECK(office.refuses(office.code(9), "is wrong"));
    for (const int seconds : {30, 60, 120, 240, 480, 960, 1920, 3600, 3600}) {
        CHECK(office.refuses(office.code(9), fmt::format("wait {} s", seconds)));
        office.internet.run_for(Seconds{seconds - 2});
        CHECK(office.refuses(office.code(), "wait 2 s"));
        CHECK(office.log_in(token) == admitted);
        CHECK(office.log_in(office.code(0, second_phone), "bob") == admitted);
        office.internet.run_for(2s);
    }
    CHECK(office.log_in(office.code()) == admitted);
    CHECK(office.refuses(office.code(9), "is wrong"));
}

TEST_CASE("rekeys, roaming and a night's sleep do not ask for another code") {
    Office office{"--reneg-sec 60"};
    Internet& internet = office.internet;
    SUBCASE("as it is") {}
    SUBCASE("with a user name from its file") {
        office.file("alice") += "\noverride-username carol";
    }
    ClientNode client{
        internet, tls_client() + "--auth-user-pass --auth-nocache", 1, {.asker = Machine::Asker::terminal}};
    const auto type = [&](std::string_view line) { client.feed(input::Answer{{{}, crypto::SecretText{line}}}); };
    type("alice");
    type(office.code());
    internet.run_for(5min);
    CHECK(office.server->count<server::CheckIdentity>() >= 5);

    client.endpoint.address = ip("203.0.113.7");
    client.feed(input::NetworkChanged{});
    internet.run_for(5min);
    CHECK(exchange_packets(internet, client, *office.server));

    const auto sleep_for = [&](Duration time) {
        internet.skip(time);
        client.feed(input::NetworkChanged{});
        internet.run_for(10s);
    };
    const std::size_t joins = office.server->count<server::Joined>();
    sleep_for(16h);
    CHECK(office.server->count<server::Joined>() == joins + 1);
    CHECK(exchange_packets(internet, client, *office.server));
    CHECK(client.effects.count<effect::AskTerminal>() == 2);

    sleep_for(25h);
    CHECK(client.effects.count<effect::AskTerminal>() == 3);
    CHECK(office.server->count<server::Joined>() == joins + 1);
}

TEST_CASE("whoever takes over a session at a rekey needs its token or a new code") {
    Office office;
    const std::string code = office.code();
    REQUIRE(office.log_in(code) == admitted);
    ScriptedNode& caller = office.callers.back();
    caller.session->accept_key();
    caller.session->wrap_renegotiations();
    caller.session->renegotiate(office.internet.now());
    REQUIRE(caller.shake_hands());
    caller.introduce({"me", crypto::SecretText{std::string_view{code}}});
    office.internet.run_for(1s);
    CHECK(office.server->server().client_count() == 0);
}

TEST_CASE("a token vouches only for the name and the secret that it was issued under") {
    for (const std::string& flags : {std::string{}, with_password_script + "--auth-gen-token",
                                     with_password_script + "--auth-gen-token external-auth"}) {
        INFO(flags);
        Office office{flags};
        const std::string password = flags.empty() ? "" : "hunter2";
        if (!flags.empty()) {
            office.file("alice") = "";
            REQUIRE(office.log_in(password) == admitted);
            office.file("alice") = "totp " + first_phone;
            CHECK(office.log_in(office.token) == "AUTH_FAILED\n");
        }
        office.file("bob") = office.file("alice");
        REQUIRE(office.log_in(password + office.code()) == admitted);
        CHECK(office.log_in(office.token) == admitted);
        CHECK(office.log_in(office.token, "bob") == "AUTH_FAILED\n");
        office.file("alice") = "totp " + second_phone;
        CHECK(office.log_in(office.token) == "AUTH_FAILED\n");
    }
}

TEST_CASE("auth-gen-token limits how long a code lasts, and a token stands for no password that was never checked") {
    Office office{"--auth-gen-token 600"};
    REQUIRE(office.log_in(office.code()) == admitted);
    SUBCASE("its lifetime") {
        office.internet.run_for(601s);
        CHECK(office.refuses(office.token, "SESSION: token expired"));
    }
    SUBCASE("a new password check") {
        REQUIRE(office.server->reload(server_with_files + with_password_script + "--auth-user-pass-optional") == "");
        CHECK(office.log_in(office.token) == "AUTH_FAILED\n");
    }
}

TEST_CASE("without auth-gen-token, a token gets no new session past management and the rules that it gives") {
    Office office{"--management /m unix --management-client-auth"};
    ScriptedNode& caller = office.call();
    caller.introduce({"me", crypto::SecretText{"hunter2"}.append(office.code())});
    office.internet.run_for(1s);
    const Ticket login = office.server->effects.last<effect::TellManagement>().ticket;
    office.server->feed(input::ScriptDone{login, {.success = true, .output = "allow 172.16.1.10"}});
    REQUIRE(office.verdict_on(caller) == admitted);
    const std::string token = office.token;

    caller.session->accept_key();
    caller.session->wrap_renegotiations();
    caller.session->renegotiate(office.internet.now());
    REQUIRE(caller.shake_hands());
    caller.introduce({"me", crypto::SecretText{std::string_view{token}}});
    office.internet.run_for(1s);
    CHECK(office.server->count<server::CheckIdentity>() == 2);
    CHECK(office.server->server().client_count() == 1);

    CHECK(office.refuses(token, "SESSION:"));
}

TEST_CASE("the file of used codes is no client's, whatever the unprivileged process has written there") {
    Office office{with_password_script + "--username-as-common-name --ccd-exclusive"};
    office.file(".totp-used") = "push 'route 10.3.0.0 255.255.0.0'";
    CHECK(office.log_in("hunter2", "bob", ".totp-used") == "AUTH_FAILED\n");
}

TEST_CASE("a new secret sends its client away at a reload, or in the middle of its login") {
    Office office;
    REQUIRE(office.log_in(office.code()) == admitted);
    REQUIRE(office.log_in("", "bob") == admitted);
    REQUIRE(office.server->reload(server_with_files) == "");
    CHECK(office.server->server().client_count() == 2);
    office.file("alice") = office.file("bob") = "totp " + second_phone;
    REQUIRE(office.server->reload(server_with_files) == "");
    CHECK(office.server->server().client_count() == 0);

    office.file("bob") = "";
    office.server->intercept = [&](const server::Event& event) {
        if (std::holds_alternative<server::FindSettings>(event)) office.file("bob") = "totp " + second_phone;
        return false;
    };
    CHECK(office.log_in("", "bob").starts_with("AUTH_FAILED,TEMP"));
}

TEST_CASE("beside a password check both must be right, and the script never sees the code") {
    Office office{with_password_script};
    CHECK(office.refuses("hunter2", "right after the password"));
    CHECK(office.refuses(as_static_challenge("a\nb", office.code()), "right after the password"));
    CHECK(office.server->runs_of(Hook::user_pass_verify).empty());
    for (int guess = 0; guess < 6; ++guess) CHECK(office.log_in("guess" + office.code(9)) == "AUTH_FAILED\n");
    CHECK(office.log_in("guess" + office.code()) == "AUTH_FAILED\n");
    CHECK(office.refuses("hunter2" + office.code(9), "is wrong"));
    CHECK(office.log_in("hunter2" + office.code()) == admitted);
    CHECK(office.log_in(as_static_challenge("hunter2", office.code(1))) == admitted);
    for (const Script& run : office.server->runs_of(Hook::user_pass_verify)) {
        for (const auto& [name, value] : run.environment) CHECK(value.find(office.code()) == std::string::npos);
    }
    CHECK(office.log_in("hunter2", "bob") == admitted);
}

TEST_CASE("a code is as old as when it came, however long the password takes") {
    Office office{with_password_script};
    office.server->circumstances.script = [](const Script&) { return std::pair{45s, ScriptResult{true}}; };
    CHECK(office.log_in("hunter2" + office.code(-1)) == admitted);
}

TEST_CASE("under username-as-common-name the user's file counts, and ccd-exclusive is needed") {
    const std::string flags = with_password_script + "--username-as-common-name ";
    Office office{flags};
    CHECK(office.log_in("hunter2" + office.code(), "bob", "alice").starts_with("AUTH_FAILED,TEMP"));
    CHECK(office.internet.logged("add ccd-exclusive"));
    REQUIRE(office.server->reload(server_with_files + flags + "--ccd-exclusive") == "");
    CHECK(office.log_in("hunter2", "bob", "alice").find("code is needed") != std::string::npos);
    CHECK(office.log_in("hunter2" + office.code(), "bob", "alice") == admitted);
    for (const char* user : {"Alice", ".totp-used"}) CHECK(office.log_in("hunter2", "bob", user) != admitted);
}

TEST_CASE("a totp that is faulty or out of place lets nobody in, and is not shown") {
    Office office{"--script-security 2 --client-connect /connect"};
    office.server->circumstances.script = [](const Script&) {
        return std::pair{1ms, ScriptResult{true, "", "totp " + second_phone}};
    };
    CHECK(office.log_in("", "bob").starts_with("AUTH_FAILED,TEMP"));
    CHECK(office.internet.logged("the output of client-connect: totp: the login is over"));
    office.file("alice") += "!";
    CHECK(office.refuses(office.code(), "TEMP"));
    CHECK(office.internet.logged("/ccd/alice:1: totp: this is not a secret in base32"));
    CHECK(office.server->reload(server_with_files + "--totp " + first_phone).starts_with("--totp: this is a setting"));
    for (const std::string& secret : {first_phone, second_phone}) CHECK_FALSE(office.internet.logged(secret));
}
