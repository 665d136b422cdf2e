#include "platform/io/udp/udp_socket.hpp"

#include <linux/sock_diag.h>
#include <netinet/udp.h>

#include <cerrno>
#include <cstring>
#include <ctime>
// Needs timespec, and does not include it.
#include <linux/errqueue.h>

#include "core/base/log.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"
#include "platform/io/udp/udp_batch.hpp"

namespace vpn::platform {
namespace {

Family family_of_socket(int socket) {
    int domain = AF_INET;
    socklen_t size = sizeof domain;
    ::getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &size);
    return domain == AF_INET6 ? Family::v6 : Family::v4;
}

std::size_t socket_memory_figure(int socket, std::size_t which) {
    std::array<std::uint32_t, SK_MEMINFO_VARS> figures{};
    socklen_t size = sizeof figures;
    ::getsockopt(socket, SOL_SOCKET, SO_MEMINFO, figures.data(), &size);
    return figures[which];
}

}  // namespace

UdpSocket::UdpSocket(Fd socket, const UdpOptions& options, Kernel& kernel)
    : socket_{std::move(socket)},
      kernel_{kernel},
      family_{family_of_socket(socket_.get())},
      hears_icmp_{options.hear_icmp},
      backlog_{[this] { return socket_memory_figure(descriptor(), SK_MEMINFO_WMEM_ALLOC); }} {
    const auto set = [&](int level, int option, int value) {
        return kernel_.set_option(descriptor(), level, option, value) == 0;
    };
    // A kernel without GSO would ignore the request in a send, and emit one huge datagram.
    gso_ = options.offloads.gso && set(SOL_UDP, UDP_SEGMENT, 0);
    gro_ = options.offloads.gro && set(SOL_UDP, UDP_GRO, 1);
    if (options.learn_local_address) {
        if (family_ == Family::v4) set(SOL_IP, IP_PKTINFO, 1);
        if (family_ == Family::v6) set(SOL_IPV6, IPV6_RECVPKTINFO, 1);
    }
    if (hears_icmp_) {
        set(SOL_IP, IP_RECVERR, 1);  // also for the IPv4 peers of an IPv6 socket
        if (family_ == Family::v6) set(SOL_IPV6, IPV6_RECVERR, 1);
    }
}

std::uint64_t UdpSocket::receive_drops() const {
    return socket_memory_figure(descriptor(), SK_MEMINFO_DROPS) + truncated_.load(std::memory_order_relaxed);
}

bool UdpSocket::should_shed(std::span<const Datagrams> runs) {
    constexpr std::size_t bookkeeping_per_datagram = 800;
    constexpr std::size_t negligible_cost = 2000;
    std::size_t cost = 0;
    for (const Datagrams& run : runs) cost += run.data.size() + run.count() * bookkeeping_per_datagram;
    return cost > negligible_cost && !backlog_.admits(cost, now());
}

UdpSocket::Received UdpSocket::receive(UdpBatch& batch) {
    const std::span<mmsghdr> slots = batch.prepare();
    const long result = kernel_.receive_messages(descriptor(), slots);
    if (result > 0) {
        const auto count = static_cast<std::size_t>(result);
        if (const std::size_t cut = batch.complete(count)) truncated_.fetch_add(cut, std::memory_order_relaxed);
        return {.more = count == slots.size()};
    }
    const auto error = static_cast<int>(-result);
    if (error != EAGAIN && first_receive_failure_(error)) log::detail("UDP reported: {}", describe_errno(error));
    // Even after EAGAIN: a send may have taken the error, and epoll reports the queue until it is empty.
    return {.port_closed = hears_icmp_ && drain_error_queue()};
}

/// Returns whether any of the errors was a closed port.
bool UdpSocket::drain_error_queue() {
    constexpr int most_at_once = 64;
    bool port_closed = false;
    for (int taken = 0; taken < most_at_once; ++taken) {
        alignas(cmsghdr) std::array<std::uint8_t, 256> control{};
        msghdr message{.msg_control = control.data(), .msg_controllen = control.size()};
        if (::recvmsg(descriptor(), &message, MSG_ERRQUEUE | MSG_DONTWAIT) < 0) break;
        for (cmsghdr* item = CMSG_FIRSTHDR(&message); item != nullptr; item = CMSG_NXTHDR(&message, item)) {
            if ((item->cmsg_level == SOL_IP && item->cmsg_type == IP_RECVERR) ||
                (item->cmsg_level == SOL_IPV6 && item->cmsg_type == IPV6_RECVERR)) {
                port_closed |= control_value<sock_extended_err>(*item).ee_errno == ECONNREFUSED;
            }
        }
    }
    return port_closed;
}

}  // namespace vpn::platform
