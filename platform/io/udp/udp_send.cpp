#include <linux/net_tstamp.h>
#include <netinet/udp.h>
#include <poll.h>

#include <cerrno>
#include <cstring>
#include <limits>

#include "core/base/log.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"
#include "platform/io/udp/path_limits.hpp"
#include "platform/io/udp/udp_socket.hpp"
#include "platform/socket_address.hpp"

namespace vpn::platform {

/// One call of send(): a cursor over the runs, and what the kernel's refusals have taught so far.
class UdpSocket::Sending {
public:
    Sending(UdpSocket& socket, const Endpoint& to, const IpAddress& from, std::span<const Run> runs)
        : socket_{socket}, to_{to}, from_{from}, address_{to, socket.family_}, next_{runs} {
        if (!socket.gso_) {
            limit_.largest_segment = 0;
        } else if (!socket.limits_.empty()) {
            limit_ = socket.limits_.find(to.address, now()).value_or(limit_);
        }
    }

    SendResult run(bool for_receipt) {
        while (!next_.runs.empty()) {
            // After a short count the kernel keeps the error to itself, and the next call meets it first.
            const long result = socket_.kernel_.send_messages(socket_.descriptor(), build_messages(for_receipt));
            // Whether a send that fails uses up a number depends on the error and on the kernel.
            if (std::exchange(for_receipt, false) && result <= 0) {
                socket_.number_receipts();
                socket_.backlog_.renumber();
            }
            if (result > 0) {
                note_sent(static_cast<std::size_t>(result));
            } else {
                recover(static_cast<int>(-result));
            }
        }
        return sent_;
    }

private:
    static constexpr std::size_t max_messages = 64;
    /// A fast link frees half the send buffer within this time. Waiting for a slow one would only move its queue into
    /// the device, and make every peer wait for one.
    static constexpr int room_wait_ms = 2;

    struct Cursor {
        std::span<const Run> runs;
        std::size_t offset = 0;
    };
    static constexpr std::size_t control_size = CMSG_SPACE(sizeof(in6_pktinfo)) + 3 * CMSG_SPACE(sizeof(int));
    struct Message {
        iovec data;
        alignas(cmsghdr) std::array<std::uint8_t, control_size> control;
    };

    /// Takes what goes into one message: the rest of a run if GSO can carry it, and otherwise one datagram.
    Run take(Cursor& cursor) {
        const Run& run = cursor.runs.front();
        Bytes data = run.data.subspan(cursor.offset);
        if (data.size() > run.stride && run.stride > limit_.largest_segment) {
            data = data.first(run.stride);
            sent_.path_mtu = limit_.path_mtu;
        }
        cursor.offset += data.size();
        if (cursor.offset == run.data.size()) cursor = {cursor.runs.subspan(1)};
        return {data, run.stride, run.tos};
    }

    static bool segmented(const Run& message) { return message.data.size() > message.stride; }
    [[nodiscard]] bool pins_source() const { return use_source_ && !from_.is_unspecified(); }

    std::span<mmsghdr> build_messages(bool for_receipt) {
        std::size_t count = 0;
        for (Cursor cursor = next_; !cursor.runs.empty() && count < max_messages; ++count) {
            const Run datagrams = take(cursor);
            Message& message = messages_[count];
            message = {.data = to_iovec(datagrams.data)};
            msghdr& header = headers_[count].msg_hdr;
            header = {.msg_name = address_.get(),
                      .msg_namelen = address_.size(),
                      .msg_iov = &message.data,
                      .msg_iovlen = 1,
                      .msg_control = message.control.data()};
            if (pins_source()) add_source(header);
            if (datagrams.tos != 0) add_tos(header, datagrams.tos);
            if (for_receipt && count == 0) {
                add_control(header, SOL_SOCKET, SO_TIMESTAMPING, std::uint32_t{SOF_TIMESTAMPING_TX_SOFTWARE});
            }
            // Some drivers fail if a lone datagram asks for it.
            if (segmented(datagrams)) {
                add_control(header, SOL_UDP, UDP_SEGMENT, static_cast<std::uint16_t>(datagrams.stride));
            }
        }
        return std::span{headers_}.first(count);
    }

    void add_source(msghdr& header) const {
        if (socket_.family_ == Family::v6) {
            add_control(header, SOL_IPV6, IPV6_PKTINFO, in6_pktinfo{.ipi6_addr = to_in6_addr(from_)});
        } else {
            add_control(header, SOL_IP, IP_PKTINFO, in_pktinfo{.ipi_spec_dst = {htonl(load32(from_.octets.data()))}});
        }
    }

    /// By the destination's family, since an IPv6 socket hands what is for an IPv4 address to IPv4.
    void add_tos(msghdr& header, int tos) const {
        to_.address.is_v4() ? add_control(header, SOL_IP, IP_TOS, tos)
                            : add_control(header, SOL_IPV6, IPV6_TCLASS, tos);
    }

    template <typename Value>
    static void add_control(msghdr& header, int level, int type, const Value& value) {
        std::uint8_t* end = static_cast<std::uint8_t*>(header.msg_control) + header.msg_controllen;
        const cmsghdr item{.cmsg_len = CMSG_LEN(sizeof value), .cmsg_level = level, .cmsg_type = type};
        std::memcpy(end, &item, sizeof item);
        std::memcpy(end + CMSG_LEN(0), &value, sizeof value);
        header.msg_controllen += CMSG_SPACE(sizeof value);
    }

    void note_sent(std::size_t messages) {
        bool used_gso = false;
        while (messages-- > 0) used_gso |= segmented(take(next_));
        if (used_gso && socket_.gso_refused_.load(std::memory_order_relaxed)) socket_.gso_refused_ = false;
        repeated_ = false;
    }

    /// Changes something about the first unsent message, or gives it up.
    void recover(int error) {
        Cursor after = next_;
        const Run failed = take(after);
        if (error == EAGAIN) {
            if (wait_for_room()) return;
            while (!next_.runs.empty()) drop(take(next_));
        } else if (socket_.hears_icmp_ && error != ENOBUFS && !std::exchange(repeated_, true)) {
            return;  // it may have been an ICMP error about an earlier datagram, which the failure has cleared
        } else if (pins_source() && (error == EINVAL || error == ENETUNREACH || error == EADDRNOTAVAIL)) {
            use_source_ = false;  // the address may be gone, which on IPv6 looks just like a refusal of GSO
        } else if (segmented(failed) && (error == EMSGSIZE || error == EINVAL || error == EIO)) {
            lower_limit(error, failed.stride);
            use_source_ = true;
        } else {
            if (error != ENOBUFS && socket_.first_send_failure_(error)) {
                log::warning("cannot send to {}: {}", to_, describe_errno(error));
            }
            drop(take(next_));
            use_source_ = true;
            repeated_ = false;
        }
    }

    void drop(const Run& message) { sent_.dropped += message.packets(); }

    bool wait_for_room() {
        if (std::exchange(waited_, true)) return false;
        const Instant start = now();
        if (start < socket_.no_wait_before_.load(std::memory_order_relaxed)) return false;
        pollfd wanted{socket_.descriptor(), POLLOUT, 0};
        if (::poll(&wanted, 1, room_wait_ms) == 1) return true;
        socket_.no_wait_before_.store(start + 1s, std::memory_order_relaxed);
        return false;
    }

    void lower_limit(int error, std::size_t stride) {
        limit_ = {.largest_segment = error == EIO ? 0 : stride - 1};
        if (error == EIO) {
            socket_.gso_refused_ = true;
        } else {
            const std::size_t headers = to_.address.is_v4() ? 20 + 8 : 40 + 8;
            const std::size_t mtu = path_mtu(socket_.descriptor(), to_.address);
            if (mtu > headers && mtu < stride + headers) limit_ = {mtu - headers, mtu};
        }
        socket_.limits_.set(to_.address, limit_, now());
        if (socket_.first_gso_failure_(error)) {
            log::detail("no GSO for {}-byte datagrams to {} ({}): sending them singly", stride, to_,
                        describe_errno(error));
        }
    }

    UdpSocket& socket_;
    const Endpoint& to_;
    const IpAddress& from_;
    SocketAddress address_;
    Cursor next_;
    SegmentLimit limit_{.largest_segment = std::numeric_limits<std::size_t>::max()};
    SendResult sent_;
    bool use_source_ = true;
    bool repeated_ = false;
    bool waited_ = false;
    std::array<Message, max_messages> messages_;
    std::array<mmsghdr, max_messages> headers_;
};

SendResult UdpSocket::send(const Endpoint& to, const IpAddress& from, std::span<const Run> runs) {
    return Sending{*this, to, from, runs}.run(false);
}

SendResult UdpSocket::offer(const Endpoint& to, const IpAddress& from, std::span<const Run> runs) {
    using Verdict = SendBacklog::Verdict;
    constexpr std::size_t bookkeeping_per_datagram = 800;
    constexpr std::size_t negligible_cost = 2000;
    std::size_t count = 0;
    std::size_t bytes = 0;
    for (const Run& run : runs) {
        count += run.packets();
        bytes += run.data.size();
    }
    const std::size_t cost = bytes + count * bookkeeping_per_datagram;
    const Verdict verdict = cost > negligible_cost ? backlog_.judge(runs.front().peer, cost, now()) : Verdict::send;
    if (verdict == Verdict::shed) return {.dropped = count};
    return Sending{*this, to, from, runs}.run(verdict == Verdict::send_for_receipt);
}

}  // namespace vpn::platform
