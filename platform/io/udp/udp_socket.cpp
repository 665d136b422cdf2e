#include "platform/io/udp/udp_socket.hpp"

#include <linux/net_tstamp.h>
#include <linux/sock_diag.h>
#include <netinet/udp.h>

#include <cerrno>
#include <ctime>
// Needs timespec, and does not include it.
#include <linux/errqueue.h>

#include "core/base/log.hpp"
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

std::optional<sock_extended_err> next_queued_error(int socket) {
    alignas(cmsghdr) std::array<std::uint8_t, 256> control{};
    msghdr message{.msg_control = control.data(), .msg_controllen = control.size()};
    if (::recvmsg(socket, &message, MSG_ERRQUEUE | MSG_DONTWAIT) < 0) return std::nullopt;
    for (cmsghdr* item = CMSG_FIRSTHDR(&message); item != nullptr; item = CMSG_NXTHDR(&message, item)) {
        if ((item->cmsg_level == SOL_IP && item->cmsg_type == IP_RECVERR) ||
            (item->cmsg_level == SOL_IPV6 && item->cmsg_type == IPV6_RECVERR)) {
            return control_value<sock_extended_err>(*item);
        }
    }
    return sock_extended_err{};
}

SendBacklog::Gauges backlog_gauges(int socket, bool with_receipts) {
    SendBacklog::Gauges gauges{.held = [socket] { return socket_memory_figure(socket, SK_MEMINFO_WMEM_ALLOC); }};
    if (with_receipts) {
        gauges.next_receipt = [socket] {
            const auto report = next_queued_error(socket);
            return report ? std::optional{report->ee_data} : std::nullopt;
        };
    }
    return gauges;
}

}  // namespace

UdpSocket::UdpSocket(Fd socket, const UdpOptions& options, Kernel& kernel)
    : socket_{std::move(socket)},
      kernel_{kernel},
      family_{family_of_socket(socket_.get())},
      hears_icmp_{options.hear_icmp},
      backlog_{backlog_gauges(descriptor(), !hears_icmp_ && number_receipts())} {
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

/// A receipt is a transmit timestamp, of which we want only the number. Switching them on starts the count at zero.
bool UdpSocket::number_receipts() {
    const auto set = [&](int flags) { return kernel_.set_option(descriptor(), SOL_SOCKET, SO_TIMESTAMPING, flags); };
    return set(0) == 0 && set(SOF_TIMESTAMPING_OPT_ID | SOF_TIMESTAMPING_OPT_TSONLY) == 0;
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
    backlog_.collect_receipts();
    return {.port_closed = hears_icmp_ && drain_error_queue()};
}

/// Returns whether any of the errors was a closed port.
bool UdpSocket::drain_error_queue() {
    constexpr int most_at_once = 64;
    bool port_closed = false;
    for (int taken = 0; taken < most_at_once; ++taken) {
        const auto report = next_queued_error(descriptor());
        if (!report) break;
        port_closed |= report->ee_errno == ECONNREFUSED;
    }
    return port_closed;
}

}  // namespace vpn::platform
