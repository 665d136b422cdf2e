#include <doctest/doctest.h>

#include <algorithm>

#include "core/status/management.hpp"
#include "tests/unit/support/fake_process.hpp"

namespace vpn::test {
namespace {

struct FrontEnd {
    explicit FrontEnd(Management& management) : dialogue{management, caller}, greeting{caller.take()} {}

    std::string say(std::string_view line) {
        dialogue.handle_line(line);
        return caller.take();
    }

    RecordingCaller caller;
    ManagementDialogue dialogue;
    std::string greeting;
};

struct ManagedServer {
    FakeProcess process;
    Management management{process, {}, 1};
    FrontEnd front{management};
};

}  // namespace

TEST_CASE_FIXTURE(ManagedServer, "management answers a monitor") {
    CHECK(front.greeting.starts_with(">INFO:"));
    CHECK(front.caller.may_stay);
    CHECK(front.say("load-stats") == "SUCCESS: nclients=2,bytesin=3000,bytesout=4000\r\n");
    CHECK(front.say("pid") == "SUCCESS: pid=42\r\n");
    CHECK(front.say("version").starts_with("OpenVPN Version: OpenVPN 2."));
    CHECK(front.say("version 3").empty());
    CHECK(front.say("status").starts_with("OpenVPN CLIENT LIST\r\n"));
    CHECK(front.say("status 3").starts_with("TITLE\t"));
    CHECK(front.say("help").ends_with("\r\nEND\r\n"));
    CHECK(front.say("  # nothing").empty());
    CHECK_FALSE(front.caller.hung_up);
    front.say("quit");
    CHECK(front.caller.hung_up);
}

TEST_CASE_FIXTURE(ManagedServer, "management refuses a bad command in one line, and does nothing") {
    for (const char* line : {"frobnicate", "status 4", "status x", "kill", "kill a b", "kill \"open", "kill nobody",
                             "kill 192.0.2.2:1", "client-kill 9", "client-kill -1", "signal SIGKILL", "bytecount -1",
                             "hold maybe", "log sideways", "password Auth x"}) {
        CAPTURE(line);
        const std::string reply = front.say(line);
        CHECK(reply.starts_with("ERROR: "));
        CHECK(std::ranges::count(reply, '\n') == 1);
    }
    CHECK(process.kicked.empty());
    CHECK(process.signals.empty());
}

TEST_CASE_FIXTURE(ManagedServer, "management kills clients and throws signals") {
    CHECK(front.say("kill alice") == "SUCCESS: common name 'alice' found, 1 client(s) killed\r\n");
    CHECK(front.say("kill 192.0.2.2:5000") == "SUCCESS: 1 client(s) at address 192.0.2.2:5000 killed\r\n");
    CHECK(front.say("client-kill 8").starts_with("SUCCESS"));
    CHECK(process.kicked == std::vector<std::uint64_t>{7, 7, 8});
    CHECK(front.say("signal SIGUSR1") == "SUCCESS: signal SIGUSR1 thrown\r\n");
    CHECK(process.signals == std::vector{Signal::usr1});
}

TEST_CASE_FIXTURE(ManagedServer, "management changes settings, but only to values that exist") {
    CHECK(front.say("verb 4") == "SUCCESS: verb level changed\r\n");
    CHECK(front.say("mute 40") == "SUCCESS: mute level changed\r\n");
    CHECK(front.say("auth-retry nointeract") == "SUCCESS: auth-retry parameter changed\r\n");
    for (const char* line : {"verb 16", "verb -1", "verb x", "mute -1", "mute 99999999999", "auth-retry often"}) {
        CHECK_MESSAGE(front.say(line).starts_with("ERROR: "), line);
    }
    CHECK(front.say("verb") == "SUCCESS: verb=4\r\n");
    CHECK(front.say("mute") == "SUCCESS: mute=40\r\n");
    CHECK(front.say("auth-retry") == "SUCCESS: auth-retry=nointeract\r\n");
}

TEST_CASE_FIXTURE(ManagedServer, "management keeps the last 100 echoes, as text") {
    for (int count = 0; count < 150; ++count) management.echoed(std::to_string(count));
    const std::string history = front.say("echo all");
    CHECK(history.starts_with("5000,50\r\n"));
    CHECK(history.ends_with("5000,149\r\nEND\r\n"));
    front.say("echo on");
    management.echoed("a\n>HOLD:");
    CHECK(front.caller.take() == ">ECHO:5000,a\\x0a>HOLD:\r\n");
}

TEST_CASE_FIXTURE(ManagedServer, "a question about dialling stays open until it gets an answer that can be used") {
    const auto refuses = [&](std::initializer_list<const char*> lines) {
        for (const char* line : lines) CHECK_MESSAGE(front.say(line).starts_with("ERROR: "), line);
        CHECK(process.answers.empty());
    };
    refuses({"remote ACCEPT", "proxy NONE", "remote-entry-get x", "remote-entry-get 0 -1"});
    SUBCASE("remote") {
        management.ask_where_to_dial({{DialQuestion::About::remote, 1, process.connections[1]}});
        CHECK(FrontEnd{management}.greeting.ends_with(">REMOTE:b.test,443,tcp6-client\r\n"));
        front.caller.take();
        refuses({"proxy NONE", "remote OK", "remote ACCEPT x", "remote MOD c.test", "remote MOD c.test 0",
                 "remote MOD 'c, d' 1", "remote SKIP 0", "remote SKIP -1"});
        CHECK(front.say("remote MOD c.test 8") == "SUCCESS: remote command succeeded\r\n");
        CHECK(process.answers.at(0).remote.host == "c.test");
        CHECK(process.answers.at(0).remote.port == 8);
    }
    SUBCASE("proxy") {
        management.ask_where_to_dial({{DialQuestion::About::proxy, 0, process.connections[0]}});
        CHECK(front.caller.take() == ">PROXY:1,UDP,a.test\r\n");
        refuses({"remote ACCEPT", "proxy FTP p 1", "proxy HTTP p 8080", "proxy SOCKS p", "proxy SOCKS p 1 nct",
                 "proxy SOCKS p 65536", "proxy NONE p"});
        CHECK(front.say("proxy SOCKS fe00::1 1080") == "SUCCESS: proxy command succeeded\r\n");
        CHECK(process.answers.at(0).remote.proxy.value().host == "fe00::1");
    }
    process.answers.clear();
    refuses({"remote ACCEPT", "proxy NONE"});
}

TEST_CASE("a caller without the password sets nothing off by hanging up") {
    FakeProcess process;
    Management management{process, {.password = "sesame", .restart_on_leave = true, .forget_on_leave = true}, 1};
    FrontEnd{management}.dialogue.handle_hang_up();
    CHECK(process.signals.empty());
    CHECK(process.forgettings == 0);

    FrontEnd owner{management};
    owner.say("sesame");
    owner.dialogue.handle_hang_up();
    CHECK(process.signals == std::vector{Signal::usr1});
    CHECK(process.forgettings == 1);
}

TEST_CASE("a caller that has not given the password is nobody to ask") {
    FakeProcess process;
    Management management{process, {.password = "sesame"}, 1};
    FrontEnd caller{management};
    CHECK_FALSE(management.is_attended());
    caller.say("sesame");
    CHECK(management.is_attended());
}

TEST_CASE("the front end of management-client abandons the tunnel by hanging up") {
    FakeProcess process;
    Management management{process, {.connects = true}, 1};
    FrontEnd{management}.dialogue.handle_hang_up();
    CHECK(process.signals == std::vector{Signal::abandon});
}

TEST_CASE("the front end of management-client does not hurry a stop by hanging up") {
    FakeProcess process;
    process.tunnel.state = TunnelState::stopping;
    Management management{process, {.connects = true}, 1};
    FrontEnd{management}.dialogue.handle_hang_up();
    CHECK(process.signals.empty());
}

TEST_CASE_FIXTURE(ManagedServer, "management hangs up on a browser") {
    CHECK(front.say("POST / HTTP/1.1").empty());
    CHECK(front.caller.hung_up);
}

TEST_CASE_FIXTURE(ManagedServer, "state changes are kept, and told only to those who follow them") {
    process.become_client();
    FrontEnd other{management};
    front.say("state on");
    management.state_changed();
    const std::string connected = "1000,CONNECTED,SUCCESS,10.8.0.1,192.0.2.1,1194,,,fd00::1\r\n";
    CHECK(front.caller.take() == ">STATE:" + connected);
    CHECK(other.caller.take().empty());

    front.say("state off");
    process.tunnel.state = TunnelState::reconnecting;
    process.tunnel.reason = "no answer, again\n";
    management.state_changed();
    const std::string reconnecting = "1000,RECONNECTING,no answer_ again\\x0a,,,,,\r\n";
    CHECK(front.say("state") == reconnecting + "END\r\n");
    CHECK(front.say("state all") == connected + reconnecting + "END\r\n");
}

TEST_CASE_FIXTURE(ManagedServer, "the management log keeps only its last lines") {
    for (int index = 0; index < 1000; ++index) management.logged(log::Level::info, std::to_string(index));
    CHECK(front.say("log 1") == "5000,I,999\r\nEND\r\n");
    CHECK(std::ranges::count(front.say("log on all"), '\n') == 1 + 250 + 1);
    management.logged(log::Level::warning, "now");
    CHECK(front.caller.take() == ">LOG:5000,W,now\r\n");
}

TEST_CASE_FIXTURE(ManagedServer, "byte counts come at the interval asked for") {
    front.say("bytecount 2");
    management.tick();
    CHECK(front.caller.take().empty());
    management.tick();
    CHECK(front.caller.take() == ">BYTECOUNT_CLI:7,100,2048\r\n>BYTECOUNT_CLI:8,0,0\r\n");
    process.become_client();
    front.say("bytecount 1");
    management.tick();
    CHECK(front.caller.take() == ">BYTECOUNT:3000,4000\r\n");
    front.say("bytecount 0");
    management.tick();
    CHECK(front.caller.take().empty());
}

TEST_CASE_FIXTURE(ManagedServer, "a hold lasts until its release, and returns at the next start") {
    int starts = 0;
    management.hold([&] { ++starts; });
    CHECK(starts == 1);
    front.say("hold release");  // there is none, and it must not be saved up for later
    front.say("hold on");
    management.hold([&] { ++starts; });
    CHECK(front.caller.take().starts_with(">HOLD:"));
    CHECK(FrontEnd{management}.greeting.find("\r\n>HOLD:") != std::string::npos);
    CHECK(starts == 1);
    front.say("hold release");
    CHECK(starts == 2);
    management.hold([&] { ++starts; });
    CHECK(starts == 2);
}

TEST_CASE_FIXTURE(ManagedServer, "a password question waits for both answers, in its own realm") {
    std::string answer;
    const auto keep = [&](const std::string& user, const crypto::SecretText& password) {
        answer = (user + '/').append(password);
    };
    management.ask_password({PasswordRequest::Realm::auth, "PIN", true}, keep);
    const std::string question = ">PASSWORD:Need 'Auth' username/password SC:1,PIN\r\n";
    CHECK(front.caller.take() == question);
    CHECK(FrontEnd{management}.greeting.ends_with(question));
    CHECK(front.say("password \"Private Key\" wrong").starts_with("ERROR"));
    CHECK(front.say(R"(password "Auth" "a \"b\\")") == "SUCCESS: 'Auth' password entered, but not yet verified\r\n");
    CHECK(answer.empty());
    front.say("username Auth al");
    CHECK(answer == R"(al/a "b\)");
    CHECK(front.say("password Auth again").starts_with("ERROR"));

    management.password_rejected(PasswordRequest::Realm::auth, "CRV1:R:id:YQ==:Code\r\n>HOLD:");
    CHECK(front.caller.take() == ">PASSWORD:Verification Failed: 'Auth' ['CRV1:R:id:YQ==:Code\\x0d\\x0a>HOLD:']\r\n");

    management.password_rejected(PasswordRequest::Realm::card, "", "work");
    CHECK(front.caller.take() == ">PASSWORD:Verification Failed: 'work token'\r\n");

    management.ask_password({PasswordRequest::Realm::private_key}, keep);
    CHECK(front.caller.take() == ">PASSWORD:Need 'Private Key' password\r\n");
    front.say("password 'Private Key' sesame");
    CHECK(answer == "/sesame");

    CHECK(front.say("cr-response MTIz").starts_with("ERROR"));
    management.ask_password({PasswordRequest::Realm::challenge, "Code", true}, keep);
    CHECK(front.caller.take() == ">INFOMSG:CR_TEXT:E,R:Code\r\n");
    CHECK(front.say("cr-response !").starts_with("ERROR"));
    CHECK(front.say("cr-response MTIz").starts_with("SUCCESS"));
    CHECK(answer == "/123");
}

TEST_CASE("without the management password a caller can do nothing and learns nothing") {
    FakeProcess process;
    Management management{process, {.password = "sesame"}, 1};
    for (const char* guess : {"", "sesam", "sesame ", "signal SIGTERM"}) {
        FrontEnd stranger{management};
        CHECK(stranger.greeting == "ENTER PASSWORD:");
        management.show_info("WEB_AUTH::secret");
        CHECK(stranger.say(guess) == "ERROR: bad password\r\n");
        CHECK(stranger.caller.hung_up);
        CHECK_FALSE(stranger.caller.may_stay);
    }
    CHECK(process.signals.empty());
    FrontEnd owner{management};
    CHECK(owner.say("sesame").starts_with("SUCCESS: password is correct\r\n>INFO:"));
    CHECK(owner.say("pid").starts_with("SUCCESS"));
}

TEST_CASE_FIXTURE(ManagedServer, "a login waits for a front end, and takes one verdict under its own ids") {
    std::vector<ScriptResult> verdicts;
    const auto ask = [&](std::uint32_t handshake) {
        management.tell_of_client({.about = {3, handshake}, .environment = {{"username", "a\r\n>CLIENT:ENV,END"}}},
                                  [&](const ScriptResult& result) { verdicts.push_back(result); });
    };
    ask(0);
    const std::string notice = ">CLIENT:CONNECT,3,0\r\n>CLIENT:ENV,username=a__>CLIENT:ENV,END\r\n>CLIENT:ENV,END\r\n";
    CHECK(front.caller.take() == notice);
    CHECK(FrontEnd{management}.greeting.ends_with(notice));
    for (const std::string& command : std::vector<std::string>{
             "client-auth-nt 3 1", "client-auth-nt 4 0", "client-auth-nt 3 x", "client-deny 3 0",
             "client-pending-auth 3 0 text soon", "client-pending-auth 3 0 " + std::string(1015, 'x') + " 9"}) {
        CHECK(front.say(command).starts_with("ERROR: "));
    }
    CHECK(front.say("client-auth 3 0").empty());
    for (int line = 0; line < 40; ++line) CHECK(front.say("signal SIGTERM #" + std::string(8000, 'x')).empty());
    CHECK(front.say("END").starts_with("ERROR: "));
    REQUIRE(verdicts.empty());
    CHECK(process.signals.empty());

    front.say("client-auth 3 0");
    front.say("push x");
    CHECK(front.say("END") == "SUCCESS: client-auth command succeeded\r\n");
    CHECK(front.say("client-deny 3 0 late").starts_with("ERROR: "));
    REQUIRE(verdicts.size() == 1);
    CHECK(verdicts[0].output == "push x\n");

    ask(1);
    CHECK(front.caller.take().starts_with(">CLIENT:REAUTH,3,1\r\n"));
    management.tell_of_client({ClientNotice::Kind::departure, {3, 1}}, {});
    CHECK(front.say("client-auth-nt 3 1").find("ERROR: ") != std::string::npos);
    CHECK(verdicts.size() == 1);
}

}  // namespace vpn::test
