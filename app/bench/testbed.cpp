#include "app/bench/testbed.hpp"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <csignal>
#include <cstdlib>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "crypto/key_file.hpp"
#include "platform/files.hpp"
#include "platform/process/child.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app::bench {
namespace {

constexpr IpAddress bench_server_ip{Family::v4, {192, 0, 2, 1}};
constexpr IpAddress bench_client_ip{Family::v4, {192, 0, 2, 2}};
constexpr IpAddress bench_gateway_ip{Family::v4, {198, 51, 100, 1}};
constexpr IpAddress bench_beyond_ip{Family::v4, {198, 51, 100, 2}};
constexpr IpAddress bench_inner_ip{Family::v4, {10, 8, 0, 1}};

platform::Fd bench_socket(const platform::NetworkNamespace& host) {
    platform::Fd socket;
    host.run([&] { socket = platform::Fd{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)}; });
    // Linux's usual default. BBR's pacing makes short runs erratic.
    constexpr std::string_view congestion = "cubic";
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, congestion.data(), congestion.size());
    const timeval patience{.tv_sec = 10};  // an accepted socket inherits it
    ::setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    return socket;
}

constexpr int tunnel_patience_ms = 15'000;

struct BenchPipe {
    platform::Fd read_end;
    platform::Fd write_end;

    BenchPipe() {
        std::array<int, 2> ends{};
        if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw platform::os_error("make a pipe");
        read_end = platform::Fd{ends[0]};
        write_end = platform::Fd{ends[1]};
    }
};

[[noreturn]] void become_tunnel(std::string_view flags, const std::string& folder) {
    std::vector<std::string> words{"vpn", "--secret", folder + "/key"};
    for (const std::string_view word : split(flags, ' ')) words.emplace_back(word);
    ::setenv("VPN_RUNTIME_DIR", folder.c_str(), 1);
    ::unsetenv("NOTIFY_SOCKET");
    platform::reset_signals();
    ::execv("/proc/self/exe", platform::c_strings(words).data());
    throw platform::os_error("run /proc/self/exe");
}

/// A tunnel drops its privileges, and with them any request to be signalled when its parent dies. Hence a guardian.
int guard_tunnel(std::string_view flags, std::string_view key_file, int lifeline) {
    ::setsid();  // beyond the reach of Ctrl-C, to clean up after it
    const platform::TemporaryFolder folder;
    const pid_t tunnel = platform::fork_child([&]() -> int {
        platform::replace_file(folder.file("key"), key_file, platform::private_file, platform::Durability::cached);
        become_tunnel(flags, folder.path());
    });
    ::close(STDOUT_FILENO);  // so that the log ends when the tunnel does
    ::close(STDERR_FILENO);

    pollfd closed{lifeline, POLLIN, 0};
    while (::poll(&closed, 1, -1) != 1) {
    }
    ::kill(tunnel, SIGTERM);
    platform::reap(tunnel);
    return 0;
}

}  // namespace

Testbed::Testbed(const Case& what) : target_{what.tunnel == Contender::none ? bench_server_ip : bench_inner_ip} {
    server_.connect({bench_server_ip, 24}, client_, {bench_client_ip, 24}, "wire");
    if (what.link_mbit > 0) {
        constexpr std::uint32_t queue_bytes = 64 << 10;
        for (const auto* host : {&server_, &client_}) host->shape("wire", what.link_mbit * 1'000'000ULL, queue_bytes);
    }
    if (what.target != Target::server) add_host_beyond(what.target == Target::beyond_server);
    if (what.tunnel != Contender::none) start_tunnel(what);
}

void Testbed::add_host_beyond(bool needs_route_back) {
    beyond_.emplace();
    server_.connect({bench_gateway_ip, 24}, *beyond_, {bench_beyond_ip, 24}, "lan");
    target_ = bench_beyond_ip;
    if (!needs_route_back) return;
    beyond_->add_route(Network{bench_inner_ip, 24}.base(), bench_gateway_ip);
    server_.run([] { platform::overwrite_file("/proc/sys/net/ipv4/ip_forward", "1"); });
}

void Testbed::start_tunnel(const Case& what) {
    std::string server_flags = what.flags;
    std::string client_flags = fmt::format("--remote {} {}", bench_server_ip, what.flags);
    if (what.tunnel == Contender::classic) {
        server_flags += fmt::format(" --ifconfig {} {}", bench_inner_ip, bench_inner_ip.plus(1));
        client_flags += fmt::format(" --ifconfig {} {}", bench_inner_ip.plus(1), bench_inner_ip);
    }
    if (what.target == Target::beyond_nat) server_flags += " --nat";
    if (what.target != Target::server) client_flags += fmt::format(" --route {}", bench_beyond_ip);

    const auto key_file = crypto::generate_key(crypto::KeyKind::shared);
    server_end_.emplace(server_, server_flags, key_file);
    server_end_->wait_for("listening on");
    client_end_.emplace(client_, client_flags, key_file);
    for (auto* end : {&client_end_, &server_end_}) (*end)->wait_for("Initialization Sequence Completed");
}

SocketPair Testbed::connect() const {
    const platform::Fd listener = bench_socket(beyond_ ? *beyond_ : server_);
    platform::SocketAddress address{Endpoint{target_}};
    socklen_t size = address.size();
    SocketPair sockets{bench_socket(client_)};
    if (::bind(listener.get(), address.get(), size) == 0 && ::listen(listener.get(), 1) == 0 &&
        ::getsockname(listener.get(), address.get(), &size) == 0 &&
        ::connect(sockets.near.get(), address.get(), size) == 0) {
        sockets.far = platform::Fd{::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)};
    }
    if (!sockets.far)
        throw platform::os_error(fmt::format("connect to {}", target_), errno == EINPROGRESS ? ETIMEDOUT : errno);
    return sockets;
}

TunnelProcess::TunnelProcess(const platform::NetworkNamespace& host, std::string_view flags,
                             std::string_view key_file) {
    BenchPipe lifeline;
    BenchPipe output;
    ::fcntl(output.write_end.get(), F_SETFL, O_NONBLOCK);  // we stop reading once the tunnel is up
    guardian_ = platform::fork_child([&] {
        host.enter();
        ::dup2(output.write_end.get(), STDOUT_FILENO);
        ::dup2(output.write_end.get(), STDERR_FILENO);
        platform::close_descriptors_except({lifeline.read_end.get()});
        return guard_tunnel(flags, key_file, lifeline.read_end.get());
    });
    lifeline_ = std::move(lifeline.write_end);
    output_ = std::move(output.read_end);
}

TunnelProcess::~TunnelProcess() {
    lifeline_ = {};
    platform::reap(guardian_);
}

void TunnelProcess::wait_for(std::string_view text) {
    while (log_.find(text) == std::string::npos) {
        std::array<char, 4096> more{};
        pollfd readable{output_.get(), POLLIN, 0};
        const bool in_time = ::poll(&readable, 1, tunnel_patience_ms) == 1;
        const ssize_t size = in_time ? ::read(output_.get(), more.data(), more.size()) : 0;
        if (size <= 0 || log_.size() > more.size()) {
            const auto lines = split(log_, '\n');
            throw Error{fmt::format("the tunnel did not start: {}", lines.empty() ? "it said nothing" : lines.back()),
                        ""};
        }
        log_.append(more.data(), static_cast<std::size_t>(size));
    }
}

}  // namespace vpn::app::bench
