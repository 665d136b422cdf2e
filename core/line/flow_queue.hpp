#pragma once

#include <list>
#include <map>

#include "core/base/time.hpp"
#include "core/packet/ip_packet.hpp"

namespace vpn::line {

/// FQ-CoDel (RFC 8290). Flows take turns, and one that has just begun to send goes first, so a call or a keystroke
/// never waits behind a transfer. A flow whose own packets keep waiting too long is told to slow down: by an ECN mark
/// if it can read one, and otherwise by a drop.
class FlowQueue {
public:
    struct Packet {
        Buffer bytes;
        std::optional<IpPacket> ip;  ///< within `bytes`
        Instant arrived{};
    };
    struct Limits {
        std::size_t memory = 1 << 20;  ///< beyond it, the flow that holds the most loses its oldest packets
        /// A flow is slowed once its packets have waited longer than `target` for a whole `interval`.
        Duration target = 5ms;
        Duration interval = 100ms;
    };

    void push(Packet packet, const Limits& limits);
    /// The queue must not be empty.
    Packet pop(const Limits& limits, Instant now);
    /// Sheds until its packets take no more than this, and forgets the flows that have none if they are too many.
    void trim(std::size_t most);
    [[nodiscard]] std::size_t memory() const { return cost_ + by_bucket_.size() * flow_bookkeeping; }
    [[nodiscard]] bool empty() const { return cost_ == 0; }
    /// Since the last call.
    std::size_t take_drops() { return std::exchange(drops_, 0); }

private:
    static constexpr std::uint64_t buckets = 1024;
    static constexpr std::size_t flow_bookkeeping = 192;
    static constexpr std::int64_t quantum = 1514;

    struct Flow {
        std::uint64_t bucket = 0;
        std::list<Packet> packets;
        std::size_t cost = 0;
        std::int64_t credit = quantum;
        // CoDel (RFC 8289).
        Instant late_since = never;
        bool slowing = false;
        Instant next_signal{};
        unsigned signals = 0;
        unsigned signals_at_start = 0;

        bool needs_signal(const Packet& taken, const Limits& limits, Instant now);
    };
    using Flows = std::list<Flow>;

    Packet take(Flow& flow);
    void shed();

    Flows fresh_;
    Flows old_;
    std::map<std::uint64_t, Flow*> by_bucket_;
    std::size_t cost_ = 0;
    std::size_t drops_ = 0;
};

}  // namespace vpn::line
