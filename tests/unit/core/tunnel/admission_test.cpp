// Plugins, scripts and the management interface answer one question, at once, later or "pending".

#include <doctest/doctest.h>

#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

const std::string judged_server =
    tls_server + "--management /m unix --management-client-auth --auth-user-pass-optional ";
const PendingLogin in_a_browser{300, "", "WEB_AUTH::https://login.example/"};

std::vector<effect::TellManagement> told(const ServerNode& server, ClientNotice::Kind kind) {
    std::vector<effect::TellManagement> all;
    for (const Effect& each : server.effects.events) {
        const auto* news = std::get_if<effect::TellManagement>(&each);
        if (news != nullptr && news->notice.kind == kind) all.push_back(*news);
    }
    return all;
}

/// Waits for the login with this number, and gives its ticket.
Ticket await_login(Internet& internet, const ServerNode& server, std::size_t number = 1, Duration limit = 30s) {
    REQUIRE(internet.run_until([&] { return told(server, ClientNotice::Kind::login).size() >= number; }, limit));
    return told(server, ClientNotice::Kind::login).at(number - 1).ticket;
}

bool has_variable(const Environment& environment, std::string_view name) {
    return std::ranges::count(environment, name, &Environment::value_type::first) > 0;
}

/// Two plugins, and the answerer with this number refuses this hook. The script is number 2.
Circumstances with_plugins(HookSet taken, std::optional<Hook> hook = {}, int refuser = -1) {
    return {.script =
                [=](const Script& script) {
                    const bool refuses = script.hook == hook && script.plugin.value_or(2) == refuser;
                    return std::pair{Duration{100ms}, ScriptResult{!refuses, "says no"}};
                },
            .plugin_hooks = {taken, taken}};
}

}  // namespace

TEST_CASE("a login needs the consent of every plugin, the script and the management interface, in that order") {
    for (const int refuser : {0, 1, 2, 3, -1}) {
        CAPTURE(refuser);
        Internet internet;
        ServerNode server{
            internet, judged_server + "--plugin /a --plugin /b --script-security 2 --auth-user-pass-verify /c via-file",
            with_plugins(bit_of(Hook::user_pass_verify), Hook::user_pass_verify, refuser)};
        const ClientNode client{internet, tls_client()};
        internet.run_for(2s);
        const std::vector<Script> runs = server.runs_of(Hook::user_pass_verify);
        const bool reaches_management = refuser == 3 || refuser == -1;
        REQUIRE(runs.size() == (reaches_management ? 3 : refuser + 1));
        REQUIRE(told(server, ClientNotice::Kind::login).size() == (reaches_management ? 1 : 0));
        for (const Script& run : runs) {
            CHECK(has_variable(run.environment, "password") == run.plugin.has_value());
            CHECK(run.input_file.has_value() != run.plugin.has_value());
        }
        CHECK_FALSE(client.connected());
        if (reaches_management) server.feed(input::ScriptDone{await_login(internet, server), {refuser == -1}});
        internet.run_for(2s);
        CHECK(client.connected() == (refuser == -1));
        CHECK(client.exit_code() == (refuser == -1 ? std::nullopt : std::optional{ExitCode::auth_failed}));
    }
}

TEST_CASE("what one plugin has set up is undone though the next refuses, and its context goes last") {
    for (const int refuser : {0, 1}) {
        Internet internet;
        const HookSet taken =
            bit_of(Hook::client_connect) | bit_of(Hook::client_disconnect) | bit_of(Hook::client_gone);
        const ServerNode server{internet, tls_server + "--plugin /a --plugin /b",
                                with_plugins(taken, Hook::client_connect, refuser)};
        const ClientNode client{internet, tls_client()};
        internet.run_for(5s);
        CHECK(server.story.ends_with(refuser == 0 ? "routes client-connect client-destructor client-destructor "
                                                  : "client-connect client-connect client-disconnect client-disconnect "
                                                    "client-destructor client-destructor "));
    }
}

TEST_CASE("a pending login outlasts hand-window, but not its own time, nor half of reneg-sec") {
    struct Case {
        std::uint32_t granted;
        Seconds taken;
        bool gets_in;
    };
    for (const Case each : {Case{300, 290s, true}, Case{300, 310s, false}, Case{100000, 1810s, false}}) {
        Internet internet;
        ServerNode server{internet, judged_server};
        ClientNode client{internet, tls_client()};
        const Ticket ticket = await_login(internet, server);
        server.feed(input::ScriptDone{ticket, {.pending = PendingLogin{each.granted, "", in_a_browser.text}}});
        internet.run_for(5s);
        CHECK(client.report().state == TunnelState::auth_pending);
        internet.run_for(each.taken - 5s);
        CHECK(server.report().client_count == 0);
        CHECK(told(server, ClientNotice::Kind::departure).empty() == each.gets_in);
        server.feed(input::ScriptDone{ticket, {.success = true}});
        internet.run_for(3s);
        CHECK(client.connected() == each.gets_in);
    }
}

TEST_CASE("a client that sends while its login is pending is not heard, and gets one guess for each question") {
    Internet internet;
    ServerNode server{internet, judged_server};
    ScriptedNode client{internet, tls_client(), {ip("198.51.0.1"), 1194}};
    REQUIRE(client.shake_hands());
    client.introduce();
    const Ticket ticket = await_login(internet, server);
    const auto guesses = [&] {
        for (const char* text : {"CR_RESPONSE,MQ==", "CR_RESPONSE,Mg==", "PUSH_REQUEST"}) client.say(text);
        internet.run_for(1s);
        return told(server, ClientNotice::Kind::response).size();
    };
    CHECK(guesses() == 0);
    server.feed(input::ScriptDone{ticket, {.pending = PendingLogin{60, "crtext", "CR_TEXT:R:Code?"}}});
    CHECK(guesses() == 1);
    CHECK(client.texts() == "AUTH_PENDING,timeout 60\nINFO_PRE,CR_TEXT:R:Code?\n");

    client.use_key({.peer_id = 0, .cipher = "AES-256-GCM", .key_exporter = true});
    client.send_inner(ip("10.8.0.2"), ip("10.8.0.1"));
    internet.run_for(1s);
    CHECK(server.delivered == 0);
}

TEST_CASE("a login is not granted while the answer to its question is still being judged") {
    for (const bool is_right : {false, true}) {
        CAPTURE(is_right);
        Internet internet;
        const auto judge_slowly = [=](const Script&) { return std::pair{Duration{5s}, ScriptResult{is_right}}; };
        ServerNode server{
            internet, judged_server + "--script-security 2 --client-crresponse /c", {.script = judge_slowly}};
        ScriptedNode client{internet, tls_client(), {ip("198.51.0.1"), 1194}};
        REQUIRE(client.shake_hands());
        client.introduce();
        const Ticket ticket = await_login(internet, server);
        server.feed(input::ScriptDone{ticket, {.pending = PendingLogin{60, "crtext", "CR_TEXT:R:Code?"}}});
        client.say("CR_RESPONSE,MQ==");
        internet.run_for(1s);
        REQUIRE(server.runs_of(Hook::challenge_response).size() == 1);
        server.feed(input::ScriptDone{ticket, {.success = true}});
        internet.run_for(1s);
        CHECK(server.count<server::Joined>() == 0);
        internet.run_for(5s);
        CHECK(server.report().client_count == (is_right ? 1 : 0));
        CHECK(server.report().failed_logins.count == (is_right ? 0 : 1));
    }
}

TEST_CASE("traffic goes on under the old key while a second login is pending") {
    Internet internet;
    ServerNode server{internet, judged_server + "--reneg-sec 600 600"};
    ClientNode client{internet, tls_client()};
    server.feed(input::ScriptDone{await_login(internet, server), {.success = true}});
    const Ticket again = await_login(internet, server, 2, 700s);
    CHECK(told(server, ClientNotice::Kind::login).back().notice.about.handshake == 1);
    server.feed(input::ScriptDone{again, {.pending = in_a_browser}});
    for (int step = 0; step < 40; ++step) {
        if (step == 20) server.feed(input::ScriptDone{again, {.success = true}});
        internet.run_for(10s);
        REQUIRE(exchange_packets(internet, client, server));
    }
    CHECK(internet.logged("to finish logging in, open https://login.example/"));
    CHECK(server.count<server::Joined>() == 1);
}

TEST_CASE("after override-username a client may give either name, but no third") {
    for (const std::string name : {"typed", "carol", "mallory"}) {
        Internet internet;
        ServerNode server{internet, judged_server};
        ScriptedNode client{internet, tls_client(), {ip("198.51.0.1"), 1194}};
        REQUIRE(client.shake_hands());
        client.introduce({"typed", "password"});
        server.feed(
            input::ScriptDone{await_login(internet, server), {.success = true, .output = "override-username carol"}});
        internet.run_for(1s);
        CHECK(server.report().clients.at(0).username == "carol");
        client.session.value().accept_key();
        client.session->wrap_renegotiations();
        client.session->renegotiate(internet.now());
        REQUIRE(client.shake_hands());
        client.introduce({name, "password"});
        internet.run_for(1s);
        CHECK(internet.logged("it changed its user name") == (name == "mallory"));
        CHECK(told(server, ClientNotice::Kind::login).size() == (name == "mallory" ? 1 : 2));
    }
}

TEST_CASE("a token that was issued to no name vouches for none") {
    Tokens tokens{{}, 1h, {}};
    const Tokens::Judgement nameless = tokens.check({"root", tokens.issue("", "laptop", {}, 0)}, "laptop", 0);
    CHECK(nameless.is_nameless);
    CHECK(tokens.check({"", tokens.issue("root", "laptop", {}, 0)}, "laptop", 0).state == Tokens::State::invalid);
    CHECK(tokens.check({"root", tokens.issue("", "laptop", {}, 0)}, "phone", 0).state == Tokens::State::invalid);

    // Once a reload has taken external-auth away, nobody else would look at it.
    Internet internet;
    ServerNode server{internet, judged_server + "--auth-gen-token 0 external-auth"};
    ClientNode client{internet, tls_client()};
    server.feed(input::ScriptDone{await_login(internet, server),
                                  {.success = true, .output = "push 'auth-token-user cm9vdA=='"}});
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    REQUIRE(server.reload(judged_server + "--auth-gen-token").empty());
    client.feed(Signal::usr1);
    CHECK(internet.run_until([&] { return internet.logged("its token names no user"); }));
}

TEST_CASE("no token goes to a client whose latest password has yet to be judged") {
    Internet internet;
    ServerNode server{internet, judged_server + "--auth-gen-token 600"};
    ScriptedNode client{internet, tls_client(), {ip("198.51.0.1"), 1194}};
    const auto log_in = [&] {  // as a client that waits to ask for its push
        REQUIRE(client.shake_hands());
        client.session.value().send_key_message({.login = {"carol", "password"}, .peer_info = "IV_NCP=2\n"});
        client.settle();
    };
    log_in();
    server.feed(input::ScriptDone{await_login(internet, server), {.success = true}});
    internet.run_for(1s);
    client.session->accept_key();
    client.session->renegotiate(internet.now());
    log_in();
    const Ticket again = await_login(internet, server, 2);
    internet.run_for(25s);
    client.say("PUSH_REQUEST");
    internet.run_for(1s);
    CHECK(client.texts().empty());
    server.feed(input::ScriptDone{again, {.success = true}});
    internet.run_for(1s);
    CHECK(client.texts().find("auth-token") != std::string::npos);
}

TEST_CASE("a rush of handshakes does not put out somebody who is logging in") {
    Internet internet;
    ServerNode server{internet, judged_server};
    const ClientNode client{internet, tls_client()};
    const Ticket ticket = await_login(internet, server);
    server.feed(input::ScriptDone{ticket, {.pending = in_a_browser}});
    internet.run_for(5s);
    // They come from its address, and none gets as far as a key message.
    std::list<ScriptedNode> crowd;
    const Profile profile = tls_client();
    for (std::uint16_t port = 2000; port < 2260; ++port) {
        ScriptedNode& stranger = crowd.emplace_back(internet, profile, Endpoint{client.endpoint.address, port});
        REQUIRE(stranger.shake_hands());
    }
    REQUIRE(internet.logged("had to make room"));
    server.feed(input::ScriptDone{ticket, {.success = true}});
    CHECK(internet.run_until([&] { return client.connected(); }, 2s));
}

TEST_CASE("each client-connect is told the address that those before it have chosen") {
    Internet internet;
    const auto choose = [](const Script& script) {
        return std::pair{
            Duration{1ms},
            ScriptResult{.success = true, .output = script.plugin ? "ifconfig-push 10.8.0.9 255.255.0.0" : ""}};
    };
    const ServerNode server{internet,
                            tls_server + "--plugin /a --script-security 2 --client-connect /b",
                            {.script = choose, .plugin_hooks = {bit_of(Hook::client_connect)}}};
    const ClientNode client{internet, tls_client()};
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    CHECK(client.address() == ip("10.8.0.9"));
    const Environment::value_type chosen{"ifconfig_pool_remote_ip", "10.8.0.9"};
    CHECK(std::ranges::count(server.runs_of(Hook::client_connect).at(1).environment, chosen) == 1);
}

TEST_CASE("a client that is sent away in mid-rekey is told so") {
    for (const Duration head_start : {0ms, 15ms}) {
        Internet internet;
        ServerNode server{internet, tls_server};
        ScriptedNode client{internet, tls_client(), {ip("198.51.0.1"), 1194}};
        REQUIRE(client.shake_hands());
        client.introduce();
        internet.run_for(1s);
        client.session.value().accept_key();
        client.session->wrap_renegotiations();
        client.session->renegotiate(internet.now());
        client.settle();
        internet.run_for(head_start);
        server.feed(input::Kick{0, false});
        REQUIRE(client.shake_hands());
        client.introduce();
        internet.run_for(1s);
        CHECK(client.texts().ends_with("RESTART,[P]:kicked\n"));
        CHECK(server.report().client_count == 0);
    }
}

TEST_CASE("a token serves rekeys, but starts no session that would lack management's directives") {
    struct Case {
        std::string external;
        std::string directives;
        std::vector<bool> logins_by_token;
    };
    for (const Case& each : {Case{"", "allow 172.16.1.10", {false, false}}, Case{"", "", {false}},
                             Case{"external-auth", "allow 172.16.1.10", {false, true}}}) {
        CAPTURE(each.external + each.directives);
        Internet internet;
        const std::string rekeys = each.external.empty() ? " --reneg-sec 20" : "";
        ServerNode server{internet, judged_server + "--auth-gen-token 0 600 " + each.external + rekeys};
        ClientNode client{internet, tls_client() + "--auth-user-pass login"};
        server.feed(input::ScriptDone{await_login(internet, server), {.success = true, .output = each.directives}});
        internet.run_for(50s);
        CHECK(server.count<server::CheckIdentity>() == (rekeys.empty() ? 1 : 3));
        CHECK(server.count<server::Left>() == 0);

        client.feed(Signal::usr1);
        internet.run_for(15s);
        std::vector<bool> by_token;
        for (const effect::TellManagement& login : told(server, ClientNotice::Kind::login)) {
            const Environment::value_type state{"session_state", "Authenticated"};
            by_token.push_back(std::ranges::count(login.notice.environment, state) > 0);
        }
        CHECK(by_token == each.logins_by_token);
        CHECK(server.count<server::Joined>() == (each.directives.empty() ? 2 : 1));
    }
}

TEST_CASE("no client gets the id of one from before a restart") {
    Internet internet;
    ServerNode server{internet, judged_server};
    const ClientNode client{internet, tls_client()};
    await_login(internet, server);
    server.flags_on_disk = judged_server;
    server.feed(Signal::hup);
    await_login(internet, server, 2, 120s);
    const auto logins = told(server, ClientNotice::Kind::login);
    CHECK(logins[1].notice.about.client > logins[0].notice.about.client);
}

TEST_CASE("an auth_pending_file has a time, a method and a text, however its lines end") {
    for (const char* file :
         {"90\nwebauth\nWEB_AUTH::u", "90\r\nwebauth\r\nWEB_AUTH::u\r\n", " 90\nwebauth \nWEB_AUTH::u\n\n"}) {
        const PendingLogin pending = PendingLogin::parse(file).value();
        CHECK(pending.seconds == 90);
        CHECK(pending.method == "webauth");
        CHECK(pending.text == "WEB_AUTH::u");
    }
    for (const std::string& file :
         std::vector<std::string>{"90\nwebauth\n", "-1\na\nb", "90\n\nb", "9\na\n" + std::string(1015, 'x')}) {
        CHECK_FALSE(PendingLogin::parse(file));
    }
}

TEST_CASE("directives about logins are refused where they could not work") {
    const auto fault_of = [](const std::string& flags) -> std::string {
        try {
            simulated_config(flags);
        } catch (const ConfigError& error) {
            return error.what();
        }
        return {};
    };
    CHECK(fault_of(tls_server + "--management-client-auth").find("add `management`") != std::string::npos);
    CHECK(fault_of(tls_server + "--script-security 2 --tls-crypt-v2-verify /x").find("no client keys") !=
          std::string::npos);
    CHECK(fault_of(tls_server + "--client-crresponse /x").find("script-security 2") != std::string::npos);
    std::string many = tls_server;
    for (int count = 0; count < 17; ++count) many += " --plugin /a";
    CHECK(fault_of(many).find("the limit is 16 plugins") != std::string::npos);
    const Config config = simulated_config(tls_server);
    CHECK_THROWS_AS(apply_client_settings(config, {}, "override-username ''", "output", {}), ConfigError);
}

TEST_CASE("a server warns of a client's certificate in its last thirty days, also if the client stays connected") {
    Internet internet;
    ServerNode server{internet, tls_server + "--reneg-sec 0"};
    const ClientNode client{internet, tls_client() + "--reneg-sec 0 --ping-restart 0"};
    REQUIRE(internet.run_until([&] { return client.connected(); }, 10s));
    const std::string warning = "its certificate expires on";
    internet.run_for(25h);
    CHECK(internet.log.find(warning) == std::string::npos);

    const UnixTime end = server.last<server::Joined>().client->identity.chain.front().not_after;
    server.circumstances.boot_time = end - crypto::expiry_notice;
    internet.run_for(24h);
    CHECK(server.count<server::Joined>() == 1);
    CHECK(internet.log.find(warning) != std::string::npos);
}
