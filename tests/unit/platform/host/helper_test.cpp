#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "platform/files.hpp"
#include "platform/helper/helper.hpp"
#include "platform/helper/host.hpp"
#include "platform/helper/protocol.hpp"
#include "platform/net/links.hpp"
#include "platform/net/namespaces.hpp"
#include "platform/net/network_watcher.hpp"
#include "platform/net/routing.hpp"
#include "platform/net/rules.hpp"
#include "platform/process/child.hpp"
#include "platform/socket_address.hpp"
#include "tests/unit/platform/host/support.hpp"

namespace vpn::platform {
namespace {

using test::fails_with;
using test::ip;
using test::net;

doctest::skip needs_namespaces() {
    return doctest::skip(!can_make_namespaces());
}

/// The helper sees the variable, and this process keeps its own.
std::unique_ptr<Host> start_helper_keeping_records_in(const TemporaryFolder& folder) {
    ::setenv("VPN_RUNTIME_DIR", folder.path().c_str(), 1);
    std::unique_ptr<Host> host = std::make_unique<Host>();
    ::unsetenv("VPN_RUNTIME_DIR");
    return host;
}

}  // namespace

TEST_CASE("the helper reads and writes the policy's files, and follows a reload") {
    const TemporaryFolder folder;
    const std::unique_ptr<Host> host =
        std::make_unique<Host>([&] { return Policy{.readable_files = {read_file(folder.file("config"))}}; });
    make_directories(folder.file("ccd/inner"), 0700);
    host->set_policy({.working_directory = folder.path(), .readable_folders = {"ccd"}, .writable_files = {"status"}});

    host->call(request::WriteFile{"status", std::string(1 << 20, 's')});
    CHECK(read_all(host->open(request::OpenFile{"status"}).get(), "status").size() == 1 << 20);
    CHECK_FALSE(host->open(request::OpenFile{"ccd/nobody"}));
    CHECK(fails_with("not a plain file", [&] { host->open(request::OpenFile{"ccd/inner"}); }));
    CHECK(fails_with("refuses", [&] { host->open(request::OpenFile{folder.file("config")}); }));

    CHECK(fails_with("no such file", [&] { host->call(request::ReloadPolicy{}); }));
    CHECK(fails_with("no earlier policy", [&] { host->call(request::SwapPolicy{}); }));
    CHECK(host->open(request::OpenFile{"status"}));
    overwrite_file(folder.file("config"), folder.file("config"));
    host->call(request::ReloadPolicy{});
    CHECK(host->open(request::OpenFile{folder.file("config")}));
    CHECK(fails_with("refuses", [&] { host->open(request::OpenFile{"status"}); }));

    host->call(request::SwapPolicy{});
    CHECK(host->open(request::OpenFile{"status"}));
    CHECK(fails_with("refuses", [&] { host->open(request::OpenFile{folder.file("config")}); }));
    host->call(request::SwapPolicy{});
    CHECK(host->open(request::OpenFile{folder.file("config")}));
}

TEST_CASE("the helper alone decides what the pid file says, also after a reload") {
    const TemporaryFolder folder;
    const std::string path = folder.file("pid");
    const std::string claim = folder.file("claim");
    create_file(claim, "", private_file);
    std::unique_ptr<Host> host = std::make_unique<Host>([&] { return Policy{.pid = ::getpid(), .pid_file = claim}; });
    host->set_policy({.pid = 77, .pid_file = path, .claim_file = claim});
    for (const std::string& file : {path, claim}) {
        CHECK(fails_with("refuses", [&] { host->call(request::WriteFile{file, "1\n"}); }));
    }
    host->call(request::ReloadPolicy{});
    host->call(request::WritePidFile{});
    CHECK(read_file(path) == "77\n");
    host.reset();
    CHECK(list_directory(folder.path()).empty());
}

TEST_CASE("the helper writes through a link of its own user, and not through another's" *
          doctest::skip(::geteuid() != 0)) {
    const TemporaryFolder folder;
    const std::string link = folder.file("status");
    const std::string target = folder.file("target");
    const std::unique_ptr<Host> host = std::make_unique<Host>();
    host->set_policy({.writable_files = {link}});
    REQUIRE(::symlink(target.c_str(), link.c_str()) == 0);
    host->call(request::WriteFile{link, "first"});
    REQUIRE(::lchown(link.c_str(), 65534, 65534) == 0);
    CHECK(fails_with("another user", [&] { host->call(request::WriteFile{link, "second"}); }));
    CHECK(read_file(target) == "first");
}

TEST_CASE("the helper answers nonsense with a refusal and carries on") {
    auto requests = Pipe::make_pair();
    const auto doorbell = Pipe::make_pair();
    const pid_t helper = fork_child([&] {
        requests.first.close();
        serve_requests(requests.second, doorbell.second, {});
        return 0;
    });
    const auto refuses = [&](const Message& message) {
        REQUIRE(requests.first.send(message));
        const Buffer response = requests.first.receive().value_or(Message{}).bytes;
        return codec::decode<HelperResponse>(response).value_or(HelperResponse{}).refusal.has_value();
    };
    for (const Buffer& bytes : {Buffer{}, Buffer{255}, encode_request(request::ShareOutput{})}) CHECK(refuses({bytes}));

    // A descriptor that comes along could stand in for a file that the policy names as /dev/fd/N.
    REQUIRE_FALSE(refuses({encode_request(request::SetPolicy{{.readable_files = {"/dev/null"}}})}));
    Message with_descriptor{encode_request(request::OpenFile{"/dev/null"})};
    CHECK_FALSE(refuses({with_descriptor.bytes}));
    with_descriptor.fds.emplace_back(::dup(STDERR_FILENO));
    CHECK(refuses(with_descriptor));
    requests.first.close();
    CHECK(reap(helper) == 0);
}

TEST_CASE("a plugin that writes more lines than a reply can hold does not end the helper") {
    const PluginMain talkative = [](const Command&, Pipe& calls) {
        calls.receive();
        std::string lines;
        for (int count = 0; count < 300'000; ++count) lines += "x\n";
        write_all(STDERR_FILENO, lines, "the log");
        calls.send({codec::encode(PluginReply{PluginReply::Answer::yes})});
        calls.receive();
    };
    Host host{{}, talkative};
    host.set_policy({.working_directory = "/", .plugins = {{"talkative"}}});
    std::string last;
    log::set_sink([&](const log::Line& line) { last = line.text; });
    CHECK_NOTHROW(host.call(request::OpenPlugins{}));
    log::set_sink({});
    CHECK(last == "log lines were lost: too many at once");
}

TEST_CASE("the helper makes no socket beyond another user's link" * doctest::skip(::geteuid() != 0)) {
    const TemporaryFolder folder;
    const TemporaryFolder elsewhere;
    const std::string link = folder.file("link");
    REQUIRE(::symlink(elsewhere.path().c_str(), link.c_str()) == 0);
    Host host;
    host.set_policy({.unix_sockets = {link + "/first", link + "/second"}});
    CHECK(host.open(request::ListenUnix{link + "/first"}));
    REQUIRE(::lchown(link.c_str(), 65534, 65534) == 0);
    CHECK(fails_with("another user", [&] { host.open(request::ListenUnix{link + "/second"}); }));
    CHECK(list_directory(elsewhere.path()) == std::vector<std::string>{"first"});
}

TEST_CASE("a Unix socket is private, is not taken from the living, and goes at the end") {
    const TemporaryFolder folder;
    const std::string path = folder.file("socket");
    std::unique_ptr<Host> host = std::make_unique<Host>();
    host->set_policy({.unix_sockets = {path}});
    Fd listener = host->open(request::ListenUnix{path, false});
    struct stat status {};
    REQUIRE(::stat(path.c_str(), &status) == 0);
    CHECK((status.st_mode & 0777) == 0600);
    CHECK(fails_with("a running program has it", [&] { host->open(request::ListenUnix{path, false}); }));
    listener = {};
    CHECK(host->open(request::ListenUnix{path, false}));
    host.reset();
    CHECK_FALSE(file_exists(path));
}

TEST_CASE("a group of sockets does not share a port with another group" * needs_namespaces()) {
    NetworkNamespace{}.run([] {
        const std::unique_ptr<Host> host = std::make_unique<Host>();
        host->set_policy({.ports = {1194}});
        const SocketRequest group{.local = {.port = 1194}, .count = 2};
        std::vector<Fd> first;
        host->call(request::OpenSockets{group}, &first);
        CHECK(first.size() == 2);
        CHECK(fails_with("UDP port 1194: it is in use", [&] { host->call(request::OpenSockets{group}); }));
    });
}

TEST_CASE("the device takes its settings, counts its drops, and is left without a trace" * needs_namespaces()) {
    const TemporaryFolder records;
    NetworkNamespace{}.run([&] {
        const std::vector<ListedRule> usual_rules = list_rules();
        const auto has_full_tunnel = [] {
            return !list_routes([](const ListedRoute& route) {
                        return route.destination.prefix == 0 && route.origin == RouteOrigin::tunnel;
                    }).empty();
        };
        std::unique_ptr<Host> host = start_helper_keeping_records_in(records);
        host->set_policy({.device = true, .tap = true, .routes = true});
        const LinkSettings settings{1400, 3, 30000, 20, MacAddress{2, 0, 0, 0, 0, 7}};
        std::vector<Fd> queues;
        const OpenedDevice device = host->call(request::OpenDevice{1, settings}, &queues);
        CHECK(find_link(device.name).value_or(LinkReport{}).state.settings == settings);

        host->call(request::SetAddresses{{{net("10.8.0.2/24")}, {net("fd00:8::2/64")}}});
        host->call(request::SetAddresses{{{net("10.8.0.3/24")}}});
        CHECK(list_addresses() == std::vector<LinkAddress>{{device.index, {net("10.8.0.3/24")}}});

        const Fd sender{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
        const int on = 1;
        ::setsockopt(sender.get(), SOL_SOCKET, SO_BROADCAST, &on, sizeof on);
        const SocketAddress everyone{{ip("10.8.0.255"), 9}};
        for (int i = 0; i < 10; ++i) ::sendto(sender.get(), "x", 1, 0, everyone.get(), everyone.size());
        CHECK(host->call(request::DeviceDrops{}) > 0);

        host->call(request::SetRoutes{{.redirect_ipv4 = true, .gateway_ipv4 = ip("10.8.0.1")}});
        CHECK(has_full_tunnel());
        host->call(request::SetRoutes{{}});
        CHECK_FALSE(has_full_tunnel());
        host->call(request::SetRoutes{{.redirect_ipv4 = true}});
        host.reset();
        CHECK(list_rules() == usual_rules);
        CHECK_FALSE(has_full_tunnel());
        CHECK(list_addresses().empty());
    });
}

TEST_CASE("the watcher reports the host's changes but not a tunnel's" * needs_namespaces()) {
    const NetworkNamespace here;
    const NetworkNamespace there;
    here.run([&] {
        NetworkWatcher watcher;
        CHECK_FALSE(watcher.read().network);
        here.connect(net("192.0.2.1/24"), there, net("192.0.2.2/24"));
        pollfd news{watcher.fd(), POLLIN, 0};
        CHECK(::poll(&news, 1, 0) == 1);
        const NetworkWatcher::Changes changes = watcher.read();
        CHECK(changes.network);
        CHECK_FALSE(changes.resumed);

        here.add_route(net("0.0.0.0/0"), ip("192.0.2.2"));
        here.shape("wire", 1'000'000, 10'000);
        CHECK_FALSE(watcher.read().network);

        const int wire = find_link("wire").value_or(LinkReport{}).state.index;
        watcher.ignore_device(wire);
        REQUIRE(add_address({wire, {net("198.51.100.1/24")}}) == 0);
        CHECK_FALSE(watcher.read().network);
    });
}

}  // namespace vpn::platform
