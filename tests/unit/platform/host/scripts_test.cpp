#include <poll.h>
#include <sys/stat.h>

#include "platform/files.hpp"
#include "platform/helper/host.hpp"
#include "tests/unit/platform/host/support.hpp"

namespace vpn::platform {
namespace {

/// A real helper whose one hook is a shell script that starts in a folder of its own.
struct ScriptedHost {
    ScriptedHost(Hook its_hook, const std::string& body, const std::function<void(Policy&)>& adjust = {})
        : hook{its_hook} {
        Policy policy{.working_directory = folder.path(),
                      .scripts = {{hook, {"/bin/sh", "-c", body, "script"}}},
                      .script_environment = {{"PATH", "/usr/bin:/bin"}},
                      .temporary_directory = folder.path()};
        if (adjust) adjust(policy);
        host->set_policy(policy);
    }

    std::uint64_t start(std::vector<std::string> arguments = {}) {
        host->call(request::RunScript{++last_id, {hook, std::move(arguments)}});
        return last_id;
    }
    void await(std::size_t count) {
        while (results.size() < count) {
            pollfd event{host->doorbell(), POLLIN, 0};
            REQUIRE(::poll(&event, 1, 60'000) == 1);
            for (const FinishedScript& script : host->finished_scripts()) results.push_back(script.result);
        }
    }
    ScriptResult run(const std::optional<Script>& script = std::nullopt) {
        host->call(request::RunScript{++last_id, script.value_or(Script{hook})});
        await(results.size() + 1);
        return results.back();
    }

    Hook hook;
    TemporaryFolder folder;
    std::unique_ptr<Host> host = std::make_unique<Host>();
    std::uint64_t last_id = 0;
    std::vector<ScriptResult> results;
};

void limit_scripts_briefly(Policy& policy) {
    policy.script_time_limit = 200ms;
}

}  // namespace

TEST_CASE("a script gets its arguments as they are, and inherits no variable or descriptor") {
    const Fd open_here{::dup2(STDIN_FILENO, 77)};
    ScriptedHost scripted{Hook::up,
                          R"sh(test ! -e /proc/self/fd/77 && echo "$1|$dev|$script_type|${HOME-none}" >out)sh"};
    CHECK(scripted.run(Script{Hook::up, {"$(id); *"}, {{"dev", "tun0"}}}).success);
    CHECK(read_file(scripted.folder.file("out")) == "$(id); *|tun0|up|none\n");
}

TEST_CASE("a login whose client has left is dropped, though it is deferred only afterwards") {
    ScriptedHost scripted{
        Hook::user_pass_verify,
        R"sh(until test -e go; do sleep 0.01; done; printf '900\nx\ny' >"$auth_pending_file"; exit 2)sh"};
    const std::uint64_t id = scripted.start();
    while (list_directory(scripted.folder.path()).empty()) ::usleep(1000);
    scripted.host->call(request::CancelScript{id});
    create_file(scripted.folder.file("go"), "", private_file);
    scripted.await(1);
    CHECK(scripted.results.at(0).problem == "is no longer wanted");
    CHECK(list_directory(scripted.folder.path()) == std::vector<std::string>{"go"});
}

TEST_CASE("a script that fails, dies, hangs or is missing gives its reason") {
    CHECK(ScriptedHost{Hook::up, "exit 3"}.run().problem == "exited with status 3");
    CHECK(ScriptedHost{Hook::up, "kill -TERM $$"}.run().problem == "was killed by signal 15");
    CHECK(ScriptedHost{Hook::up, "sleep 600", limit_scripts_briefly}.run().problem == "took longer than 0.2 s");
    const ScriptResult missing = ScriptedHost{Hook::up, "", [](Policy& p) { p.scripts[0].words = {"/nowhere"}; }}.run();
    CHECK_FALSE(missing.success);
    CHECK(missing.problem.find("/nowhere: no such file") != std::string::npos);
}

TEST_CASE("a password check reads its file, may defer, and leaves nothing behind") {
    ScriptedHost scripted{Hook::user_pass_verify, R"sh(
        verdict=0; test "$(tail -n 1 "$1")" = right && verdict=1
        (sleep 0.05; echo why >"$auth_failed_reason_file"; echo $verdict >"$auth_control_file") &
        exit 2)sh"};
    CHECK(scripted.run(Script{.hook = scripted.hook, .input_file = "alice\nright\n"}).success);
    const ScriptResult wrong = scripted.run(Script{.hook = scripted.hook, .input_file = "alice\nwrong\n"});
    CHECK_FALSE(wrong.success);
    CHECK(wrong.output == "why");
    CHECK(list_directory(scripted.folder.path()).empty());
}

TEST_CASE("no other user can take the place of a check's files, to which it may yet write" *
          doctest::skip(::geteuid() != 0)) {
    ScriptedHost scripted{Hook::user_pass_verify, R"sh(printf %s "$auth_control_file" >path)sh"};
    set_mode(scripted.folder.path(), 01777);
    const auto run_and_find_folder = [&] {
        REQUIRE(scripted.run().success);
        return folder_of(read_file(scripted.folder.file("path")));
    };
    const auto another_user_makes = [](const std::string& folder) {
        const ActingAs other{Account{4242, 4242}};
        return ::mkdir(folder.c_str(), 0777) == 0;
    };
    const std::string first = run_and_find_folder();
    REQUIRE_FALSE(another_user_makes(first));

    REQUIRE(::rmdir(folder_of(first).c_str()) == 0);  // as a cleaner of /tmp would
    REQUIRE(another_user_makes(folder_of(first)));
    const std::string second = run_and_find_folder();
    CHECK_FALSE(another_user_makes(second));
    scripted.host.reset();
    CHECK_FALSE(file_exists(folder_of(second)));
}

TEST_CASE("the place of a check's files outlasts the helper only if the check still owes its verdict") {
    for (const bool owes : {true, false}) {
        ScriptedHost scripted{Hook::user_pass_verify, R"sh(
            printf '900\nx\ny' >"$auth_pending_file"; printf %s "$auth_control_file" >path; exit 2)sh"};
        set_mode(scripted.folder.path(), 01777);
        REQUIRE(scripted.run().pending);
        const std::string verdict = read_file(scripted.folder.file("path"));
        if (!owes) overwrite_file(verdict, "1");
        scripted.await(owes ? 1 : 2);
        scripted.host.reset();
        CHECK_FALSE(file_exists(folder_of(verdict)));
        CHECK(file_exists(folder_of(folder_of(verdict))) == owes);
    }
}

TEST_CASE("the place of a check's files is kept if it is cut short before it could say that it defers") {
    ScriptedHost scripted{Hook::user_pass_verify, R"sh(printf %s "$auth_control_file" >p; mv p path; sleep 60)sh"};
    set_mode(scripted.folder.path(), 01777);
    scripted.start();
    while (!file_exists(scripted.folder.file("path"))) ::usleep(1000);
    scripted.host.reset();
    CHECK(file_exists(folder_of(folder_of(read_file(scripted.folder.file("path"))))));
}

TEST_CASE("a deferred verdict that never comes is a refusal") {
    CHECK_FALSE(ScriptedHost{Hook::user_pass_verify, "exit 2", limit_scripts_briefly}.run().success);
    CHECK_FALSE(ScriptedHost{Hook::client_connect, "echo 2 >$client_connect_deferred_file", limit_scripts_briefly}
                    .run()
                    .success);
    CHECK_FALSE(ScriptedHost{Hook::user_pass_verify, "echo 1 >$auth_control_file; exit 1"}.run().success);
    CHECK_FALSE(ScriptedHost{Hook::tls_verify, "exit 2"}.run().success);
}

TEST_CASE("client-connect returns its directives, but no file that it links to") {
    CHECK(ScriptedHost{Hook::client_connect, "echo disable >$1"}.run().output == "disable\n");
    const ScriptResult linked =
        ScriptedHost{Hook::client_connect, "echo secret >private; ln -sf $PWD/private $1"}.run();
    CHECK_FALSE(linked.success);
    CHECK(linked.output.empty());
}

TEST_CASE("a slow script holds up no other") {
    ScriptedHost scripted{Hook::tls_verify, R"sh(test "$1" = quick || sleep 600)sh"};
    scripted.start({"slow"});
    scripted.start({"quick"});
    scripted.await(1);
    CHECK(scripted.results[0].success);
}

TEST_CASE("more scripts than may run at once all get their turn") {
    ScriptedHost scripted{Hook::tls_verify, ":"};
    for (int i = 0; i < 70; ++i) scripted.start();
    scripted.await(70);
    CHECK(std::all_of(scripted.results.begin(), scripted.results.end(),
                      [](const auto& result) { return result.success; }));
}

TEST_CASE("the exit waits for scripts that keep accounts") {
    ScriptedHost scripted{Hook::client_disconnect, "sleep 0.1; echo gone >log"};
    scripted.start();
    scripted.host.reset();
    CHECK(read_file(scripted.folder.file("log")) == "gone\n");
}

TEST_CASE("a script runs as the configured user, who owns its files" * doctest::skip(::geteuid() != 0)) {
    ScriptedHost scripted{Hook::client_connect, "id -u >$1; id -G >>$1", [](Policy& policy) {
                              policy.script_account = Account{4242, 4343};
                              policy.working_directory = "/";
                              policy.temporary_directory.clear();
                          }};
    CHECK(scripted.run().output == "4242\n4343\n");
}

TEST_CASE("a script that is cancelled while it waits fails without running") {
    ScriptedHost scripted{Hook::tls_verify, "touch ran-$1; until [ -e go ]; do sleep 0.05; done"};
    for (int i = 0; i < 32; ++i) scripted.start({"ahead"});
    scripted.host->call(request::CancelScript{scripted.start({"cancelled"})});
    scripted.await(1);
    CHECK(scripted.results.front().problem == "is no longer wanted");
    create_file(scripted.folder.file("go"), "", public_file);
    scripted.await(33);
    CHECK(scripted.results.back().success);
    CHECK_FALSE(file_exists(scripted.folder.file("ran-cancelled")));
}

TEST_CASE("a script that has started is cancelled only by a kill") {
    ScriptedHost scripted{Hook::client_disconnect, "touch ran-$1; until [ -e go ]; do sleep 0.05; done"};
    const std::uint64_t spared = scripted.start({"spared"});
    const std::uint64_t killed = scripted.start({"killed"});
    while (!file_exists(scripted.folder.file("ran-killed"))) ::poll(nullptr, 0, 10);
    scripted.host->call(request::CancelScript{spared});
    scripted.host->call(request::CancelScript{killed, true});
    scripted.await(1);
    CHECK(scripted.results.size() == 1);
    create_file(scripted.folder.file("go"), "", public_file);
    scripted.await(2);
    CHECK(scripted.results.back().success);
}

}  // namespace vpn::platform
