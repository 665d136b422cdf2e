#pragma once

#include <doctest/doctest.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "core/base/log.hpp"
#include "platform/fd.hpp"
#include "platform/io/kernel.hpp"
#include "platform/socket_address.hpp"

/// For tests of real sockets and devices. Everything is inline because test_platform does not link test_support.
namespace vpn::test {

/// For doctest::skip.
inline bool lacks_network_privilege() {
    static const bool lacks = [] {
        const bool able = ::geteuid() == 0 && ::access("/dev/net/tun", R_OK | W_OK) == 0;
        if (!able) std::puts("Skipping the tests that use network namespaces: they need root and /dev/net/tun.");
        return !able;
    }();
    return lacks;
}

inline void shell(const std::string& command) {
    INFO(command);
    // NOLINTNEXTLINE(cert-env33-c): the tests write these commands themselves
    REQUIRE(std::system(("PATH=/usr/sbin:/usr/bin:/sbin:/bin; " + command).c_str()) == 0);
}

/// Moves this thread, and the threads and programs that it starts, into a new network namespace for a while.
class PrivateNetwork {
public:
    PrivateNetwork() {
        // Not a mere assertion: whatever the test runner's options, nothing may go on in the machine's own network.
        if (::unshare(CLONE_NEWNET) != 0) throw std::runtime_error{"cannot make a network namespace"};
        shell("ip link set lo up");
    }
    /// Packets in a slow queue would keep the namespace alive for minutes. The ICMP errors that they draw would wait
    /// there too, charged to a socket that all namespaces share, until no ping on the machine was answered.
    ~PrivateNetwork() {
        shell("ip -brief link | while read -r name _; do tc qdisc del dev ${name%@*} root 2>/dev/null; done; true");
        ::setns(home_.get(), CLONE_NEWNET);
    }

private:
    platform::Fd home_{::open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)};
};

inline constexpr int patience_ms = 20'000;

inline bool readable(int fd, int timeout_ms = patience_ms) {
    pollfd wanted{fd, POLLIN, 0};
    return ::poll(&wanted, 1, timeout_ms) == 1;
}

inline Endpoint endpoint_of(std::string_view text) {
    return Endpoint::parse(text).value();
}

inline platform::Fd bound_socket(std::string_view local, int type = SOCK_DGRAM) {
    const platform::SocketAddress address{endpoint_of(local)};
    platform::Fd socket{::socket(address.get()->sa_family, type | SOCK_CLOEXEC, 0)};
    const int on = 1;
    const int room = 8 << 20;
    ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
    if (type == SOCK_DGRAM) ::setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room);
    REQUIRE(::bind(socket.get(), address.get(), address.size()) == 0);
    if (type == SOCK_STREAM) REQUIRE(::listen(socket.get(), 64) == 0);
    return socket;
}

inline platform::Fd connected_socket(std::string_view remote) {
    const platform::SocketAddress address{endpoint_of(remote)};
    platform::Fd socket{::socket(address.get()->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    REQUIRE(::connect(socket.get(), address.get(), address.size()) == 0);
    return socket;
}

inline void send_to(int socket, std::string_view remote, Bytes data) {
    const platform::SocketAddress address{endpoint_of(remote)};
    REQUIRE(::sendto(socket, data.data(), data.size(), 0, address.get(), address.size()) == std::ssize(data));
}

/// One read's worth: a datagram, a packet or a piece of a stream. Empty at the end of a stream.
inline Buffer receive(int fd) {
    REQUIRE(readable(fd));
    Buffer data(65600);
    data.resize(static_cast<std::size_t>(std::max<ssize_t>(::read(fd, data.data(), data.size()), 0)));
    return data;
}

/// Bytes in which any loss, repetition or reordering shows.
inline Buffer numbered_bytes(std::size_t size) {
    Buffer data(size + 3);
    for (std::size_t at = 0; at < size; at += 4) store32(&data[at], static_cast<std::uint32_t>(at));
    data.resize(size);
    return data;
}

/// The real kernel, except where a hook returns something other than zero.
class FaultyKernel : public platform::Kernel {
public:
    std::function<long()> on_read;
    std::function<long(std::span<const iovec>)> on_write;
    std::function<long(int, std::span<const iovec>)> on_send_stream;
    std::function<long(int, std::span<mmsghdr>)> on_send;
    std::function<long(int, std::span<mmsghdr>)> on_receive;
    std::function<long()> on_accept;
    std::function<long(int level, int option)> on_option;
    std::function<long(unsigned)> on_tun_offloads;

    long read(int fd, MutableBytes into) override {
        const long forced = ask(on_read);
        return forced != 0 ? forced : Kernel::read(fd, into);
    }
    long write(int fd, std::span<const iovec> parts) override {
        const long forced = ask(on_write, parts);
        return forced != 0 ? forced : Kernel::write(fd, parts);
    }
    long send_stream(int socket, std::span<const iovec> parts) override {
        const long forced = ask(on_send_stream, socket, parts);
        return forced != 0 ? forced : Kernel::send_stream(socket, parts);
    }
    long send_messages(int socket, std::span<mmsghdr> messages) override {
        const long forced = ask(on_send, socket, messages);
        return forced != 0 ? forced : Kernel::send_messages(socket, messages);
    }
    long receive_messages(int socket, std::span<mmsghdr> messages) override {
        const long forced = ask(on_receive, socket, messages);
        return forced != 0 ? forced : Kernel::receive_messages(socket, messages);
    }
    long accept(int listener) override {
        const long forced = ask(on_accept);
        return forced != 0 ? forced : Kernel::accept(listener);
    }
    long set_option(int socket, int level, int option, int value) override {
        const long forced = ask(on_option, level, option);
        return forced != 0 ? forced : Kernel::set_option(socket, level, option, value);
    }
    long set_tun_offloads(int queue, unsigned flags) override {
        const long forced = ask(on_tun_offloads, flags);
        return forced != 0 ? forced : Kernel::set_tun_offloads(queue, flags);
    }

private:
    template <typename Hook, typename... Arguments>
    static long ask(const Hook& hook, Arguments... arguments) {
        return hook ? hook(arguments...) : 0;
    }
};

/// Keeps what any thread logs during its life.
class LoggedLines {
public:
    LoggedLines() {
        log::set_level(log::Level::detail);
        log::set_sink([this](const log::Line& line) {
            const std::lock_guard lock{mutex_};
            lines_.emplace_back(line.text);
        });
    }
    ~LoggedLines() {
        log::set_sink({});
        log::set_level(log::Level::info);
    }

    std::ptrdiff_t count(std::string_view part) {
        const std::lock_guard lock{mutex_};
        return std::count_if(lines_.begin(), lines_.end(),
                             [&](const std::string& line) { return line.find(part) != std::string::npos; });
    }

private:
    std::mutex mutex_;
    std::vector<std::string> lines_;
};

}  // namespace vpn::test
