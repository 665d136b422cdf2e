#include "core/status/dialogue.hpp"

#include <doctest/doctest.h>

#include "core/status/summary.hpp"
#include "tests/unit/support/fake_process.hpp"

namespace vpn::test {
namespace {

struct ControlledServer {
    std::string ask(std::string_view request) {
        ControlDialogue{process, caller}.handle_line(request);
        return caller.take();
    }

    FakeProcess process;
    RecordingCaller caller;
};

}  // namespace

TEST_CASE_FIXTURE(ControlledServer, "a bad reload's message and exit code reach the caller") {
    CHECK(ask("reload") == "0 0\n");
    process.reload_error = ConfigError{"a.conf:3", "bad", "mend it"};
    CHECK(ask("reload") == "2 22\na.conf:3: bad; mend it");
    CHECK(process.reloads == 1);
}

TEST_CASE_FIXTURE(ControlledServer, "down stops the process, and keeps the caller until it has ended") {
    CHECK(ask("down") == "0 0\n");
    CHECK(process.signals == std::vector{Signal::term});
    CHECK(caller.waits_for_exit);
    CHECK_FALSE(caller.hung_up);
}

TEST_CASE_FIXTURE(ControlledServer, "the control socket refuses unknown requests and unknown clients") {
    for (const char* request : {"", "down now", "kick", "kick carol"}) CHECK(ask(request).starts_with("1 "));
    CHECK(process.signals.empty());
    CHECK(process.kicked.empty());
}

TEST_CASE_FIXTURE(ControlledServer, "a name that is not UTF-8 or holds quotes still gives valid JSON") {
    process.tunnel.clients[0].name = "a\"\n\xff";
    const std::string document = status_json({{1, tunnel_json(process.tunnel, 0)}}, {});
    CHECK(document.find(R"("name": "a\"\n\ufffd")") != std::string::npos);
    CHECK_THROWS_AS(status_json({{1, "{\"name\":"}}, {}), Error);
}

TEST_CASE_FIXTURE(ControlledServer, "a tunnel's JSON cannot name another process, or nest without end") {
    process.tunnel.clients[0].name = '"' + std::string(64, '[');
    CHECK(status_json({{77, tunnel_json(process.tunnel, 0)}}, {}).find(R"("pid": 77,)") != std::string::npos);
    const std::string deep = std::string(200'000, '[') + std::string(200'000, ']');
    CHECK_THROWS_AS(status_json({{77, R"({"a":"\\","b":)" + deep + R"(,"c":0})"}}, {}), Error);
}

}  // namespace vpn::test
