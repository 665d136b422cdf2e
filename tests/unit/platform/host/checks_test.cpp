#include "platform/helper/checks.hpp"

#include "tests/unit/platform/host/support.hpp"

namespace vpn::platform {
namespace {

Policy modest_policy() {
    return {.unix_sockets = {"/run/management"},
            .device = true,
            .routes = true,
            .ports = {1194},
            .readable_files = {"/etc/vpn/crl.pem"},
            .readable_folders = {"/etc/vpn/ccd"},
            .writable_files = {"/run/status"},
            .scripts = {{Hook::up, {"/bin/up", "first"}}, {Hook::down, {"/bin/down"}}},
            .script_environment = {{"PATH", "/bin"}},
            .script_account = Account{7, 8}};
}

bool is_refused(const Request& request, const std::optional<Policy>& policy = modest_policy()) {
    return test::fails_with("the helper refuses", [&] { check_request(request, policy); });
}

}  // namespace

TEST_CASE("the helper takes one policy, and does nothing before it") {
    CHECK_FALSE(is_refused(request::SetPolicy{}, std::nullopt));
    CHECK(is_refused(request::SetPolicy{}));
    CHECK_FALSE(is_refused(request::ShareOutput{}, std::nullopt));
    CHECK(is_refused(request::ShareOutput{}));
    CHECK(is_refused(request::ReloadPolicy{}, std::nullopt));
    CHECK(is_refused(request::OpenFile{"/etc/vpn/crl.pem"}, std::nullopt));
}

TEST_CASE("the lists of DNS choices are bounded") {
    const Policy policy{.name = "work", .device = true, .dns = true};
    const auto refuses = [&](std::vector<DnsChoice> choices) {
        return is_refused(request::SetDns{{.choices = std::move(choices)}}, policy);
    };
    CHECK_FALSE(refuses(std::vector<DnsChoice>(256)));
    CHECK(refuses(std::vector<DnsChoice>(257)));
    CHECK(refuses({{.servers = std::vector<Endpoint>(257)}}));
    CHECK(refuses({{.routed_domains = std::vector<std::string>(257)}}));
}

TEST_CASE("only the policy's files can be read, however the path is spelt") {
    for (const char* path : {"/etc/vpn/crl.pem", "/etc/vpn/ccd/alice", "/etc/vpn/ccd/..a", "/run/status"}) {
        CHECK_FALSE(is_refused(request::OpenFile{path}));
    }
    for (const char* path : {"", "/etc/vpn/key", "/etc/vpn/ccd", "/etc/vpn/ccd/", "/etc/vpn/ccd/..", "/etc/vpn/ccd/.",
                             "/etc/vpn/ccd/../key", "/etc/vpn/ccd2/alice", "/etc/vpn/ccd.key", "/etc/vpn/ccd/a/b"}) {
        CHECK_MESSAGE(is_refused(request::OpenFile{path}), path);
    }
    CHECK(is_refused(request::OpenFile{std::string{"/etc/vpn/ccd/..\0x", 17}}));
    CHECK_FALSE(is_refused(request::ListFolder{"/etc/vpn/ccd"}));
    CHECK(is_refused(request::ListFolder{"/etc/vpn/ccd/.."}));
}

TEST_CASE("only the policy's files, sockets and ports can be written or bound") {
    CHECK_FALSE(is_refused(request::WriteFile{"/run/status"}));
    CHECK(is_refused(request::WriteFile{"/etc/vpn/crl.pem"}));
    CHECK(is_refused(request::WritePidFile{}));
    CHECK(is_refused(request::NoteCaller{{}, Endpoint{}}));
    CHECK_FALSE(is_refused(request::NoteCaller{{}, Endpoint{}}, Policy{.caller_folder = "/run/callers"}));
    CHECK_FALSE(is_refused(request::ListenUnix{"/run/management"}));
    CHECK(is_refused(request::ListenUnix{"/run/status"}));
    CHECK_FALSE(is_refused(request::OpenSockets{{.local = {.port = 1194}}}));
    CHECK(is_refused(request::OpenSockets{{.local = {.port = 22}}}));
    CHECK(is_refused(request::OpenSockets{{.count = 0}}));
    CHECK(is_refused(request::OpenSockets{{.count = 1000}}));
}

TEST_CASE("network changes need the policy's leave and a sane size") {
    const Network some = test::net("10.0.0.0/8");
    CHECK_FALSE(is_refused(request::SetRoutes{{.routes = {{some}}}}));
    CHECK(is_refused(request::SetRoutes{{.routes = std::vector<Route>(40000, {some})}}));
    CHECK(is_refused(request::SetRoutes{{.routes = {{some, Route::Via::gateway, test::ip("fd00::1")}}}}));
    CHECK(is_refused(request::SetDns{{.servers = {{some.address}}}}));
    CHECK(is_refused(request::SetNat{{some}}));
    CHECK(is_refused(request::EngageKillSwitch{}));
    CHECK(is_refused(request::OpenDevice{.queues = -1}));
    for (const Request& request :
         std::initializer_list<Request>{request::OpenDevice{}, request::SetLink{}, request::SetAddresses{},
                                        request::SetRoutes{}, request::SetDns{}, request::SetNat{}}) {
        CHECK(is_refused(request, Policy{}));
    }
}

TEST_CASE("only a gateway that may handle DNS gets port 53, and only on its device") {
    const Policy gateway{.device = true, .names = true};
    CHECK_FALSE(is_refused(request::OpenNameSockets{}, gateway));
    CHECK_FALSE(is_refused(request::ListNameServers{}, gateway));
    CHECK(is_refused(request::OpenSockets{{.local = {.port = 53}}}, gateway));
    CHECK(is_refused(request::OpenNameSockets{}, Policy{.device = true, .dns = true, .nat = true}));
    CHECK(is_refused(request::OpenNameSockets{}, Policy{.names = true}));
    CHECK(is_refused(request::ListNameServers{}));
}

TEST_CASE("forwarding is checked only for a device and a sane number of routes") {
    CHECK_FALSE(is_refused(request::CheckForwarding{}));
    CHECK(is_refused(request::CheckForwarding{}, Policy{}));
    CHECK(is_refused(request::CheckForwarding{std::vector<Network>(40000)}));
}

TEST_CASE("only the policy's scripts can be run") {
    CHECK_FALSE(is_refused(request::RunScript{1, {Hook::up}}));
    CHECK(is_refused(request::RunScript{1, {Hook::tls_verify}}));
    CHECK(is_refused(request::SetPartingScripts{{{Hook::down}, {Hook::tls_verify}}}));
    CHECK(is_refused(request::RunScript{1, {Hook::up, std::vector<std::string>(100)}}));
    CHECK(is_refused(request::RunScript{1, {Hook::up, {std::string(7 << 20, 'x')}}}));
}

TEST_CASE("only the policy's plugins can be called") {
    const Policy one{.plugins = {{"/lib/a.so", "its own argument"}}};
    const Script call{.hook = Hook::down, .arguments = {"tun0"}, .environment = {{"daemon", "1"}}, .plugin = 0};
    CHECK_FALSE(is_refused(request::RunScript{1, call}, one));
    CHECK(script_command(call, one).words == std::vector<std::string>{"/lib/a.so", "tun0"});
    CHECK(script_command(call, one).environment.at(0) == "daemon=0");
    CHECK(is_refused(request::RunScript{1, call}));
    CHECK(is_refused(request::RunScript{1, {.plugin = 1}}, one));
    CHECK(is_refused(request::OpenPlugins{{{"verb", std::string(7 << 20, 'x')}}}, one));
}

TEST_CASE("the main process cannot set a variable that makes a script run other code") {
    Script script{Hook::up, {"two\nlines"}, {{"common_name", "a\x1b[2J"}, {"X509_0_CN", "a"}, {"script_type", "down"}}};
    for (const char* name : {"LD_PRELOAD", "PATH", "BASH_ENV", "ENV", "IFS", "PYTHONPATH", "http_proxy", "tls_proxy",
                             "BASH_FUNC_ls%%", "IV_X=1", "UV_A B", "auth_control_file", "dns_vars_file", ""}) {
        script.environment.emplace_back(name, "/tmp/evil");
    }
    const Command command = script_command(script, modest_policy());
    CHECK(command.words == std::vector<std::string>{"/bin/up", "first", "two_lines"});
    CHECK(command.environment ==
          std::vector<std::string>{"PATH=/bin", "X509_0_CN=a", "common_name=a_[2J", "script_type=up"});
}

TEST_CASE("the main process cannot name another process to a script as itself") {
    const Policy policy{.pid = 77, .scripts = {{Hook::up, {"/bin/up"}}}};
    CHECK(script_command({.environment = {{"daemon_pid", "1"}}}, policy).environment.at(0) == "daemon_pid=77");
}

TEST_CASE("up runs as the starting user and down as the configured one") {
    CHECK_FALSE(script_command({Hook::up}, modest_policy()).account);
    CHECK(script_command({Hook::down}, modest_policy()).account.value_or(Account{}).uid == 7);
}

TEST_CASE("a request decodes only if it is whole and in range") {
    const Request request = request::SetAddresses{{{test::net("10.8.0.2/24"), test::ip("10.8.0.1")}}};
    const Buffer bytes = encode_request(request);
    CHECK(encode_request(decode_request(bytes).value_or(request::Finish{})) == bytes);
    for (std::size_t size = 0; size < bytes.size(); ++size) CHECK_FALSE(decode_request(Bytes{bytes}.first(size)));

    const auto altered = [&](std::size_t place, std::uint8_t value) {
        Buffer copy = bytes;
        copy.resize(std::max(copy.size(), place + 1));
        copy[place] = value;
        return decode_request(copy);
    };
    CHECK(altered(10, 32));
    CHECK_FALSE(altered(10, 33));  // the prefix
    CHECK_FALSE(altered(0, 200));  // the kind of request
    CHECK_FALSE(altered(1, 255));  // the number of addresses
    CHECK_FALSE(altered(5, 2));    // the family
    CHECK_FALSE(altered(bytes.size(), 0));
}

}  // namespace vpn::platform
