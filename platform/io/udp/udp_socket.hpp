#pragma once

#include <atomic>

#include "core/base/run.hpp"
#include "platform/fd.hpp"
#include "platform/io/kernel.hpp"
#include "platform/io/udp/path_limits.hpp"
#include "platform/io/udp/send_backlog.hpp"

namespace vpn::platform {

class UdpBatch;

struct UdpOptions {
    Offloads offloads;
    bool learn_local_address = false;
    /// Only for a socket with one peer: an ICMP error about one destination disturbs the next send to any other.
    /// Any other socket uses its error queue for SendBacklog's receipts.
    bool hear_icmp = false;
};

/// An unconnected UDP socket with GSO and GRO where the kernel has them. Any thread may send; one may receive.
/// No error is fatal: each costs some datagrams or an offload, and is logged the first time.
class UdpSocket {
public:
    struct Received {
        bool more = false;         ///< the batch was filled, so more may be waiting
        bool port_closed = false;  ///< says ICMP
    };

    UdpSocket(Fd socket, const UdpOptions& options, Kernel& kernel = Kernel::real());

    [[nodiscard]] int descriptor() const { return socket_.get(); }
    [[nodiscard]] bool gso() const { return gso_ && !gso_refused_.load(std::memory_order_relaxed); }
    [[nodiscard]] bool gro() const { return gro_; }
    /// Reads that the kernel had no room for or cut short. With GRO, one may stand for many datagrams.
    [[nodiscard]] std::uint64_t receive_drops() const;

    /// Sends in order. An unspecified `from`, or one that the host no longer has, leaves the choice to the kernel.
    /// The result has a path MTU if that kept these datagrams from using GSO.
    SendResult send(const Endpoint& to, const IpAddress& from, std::span<const Run> runs);
    /// The same, but drops them instead if that keeps this peer's queue on a slow link short. A few bytes, such as an
    /// acknowledgement or a keystroke, always go.
    SendResult offer(const Endpoint& to, const IpAddress& from, std::span<const Run> runs);
    /// Replaces the batch's contents.
    Received receive(UdpBatch& batch);

private:
    class Sending;

    bool drain_error_queue();
    bool number_receipts();

    Fd socket_;
    Kernel& kernel_;
    Family family_;
    bool hears_icmp_;
    bool gso_ = false;
    bool gro_ = false;
    SegmentLimits limits_;
    SendBacklog backlog_;
    std::atomic<bool> gso_refused_ = false;
    std::atomic<Instant> no_wait_before_{};  ///< after waiting in vain for room to send
    std::atomic<std::uint64_t> truncated_ = 0;
    FirstFailure first_send_failure_;
    FirstFailure first_gso_failure_;
    FirstFailure first_receive_failure_;
};

}  // namespace vpn::platform
