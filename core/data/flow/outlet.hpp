#pragma once

#include "core/data/flow/alarms.hpp"
#include "core/data/flow/outbox.hpp"
#include "core/data/tables.hpp"

namespace vpn {

/// Stands before the Outbox, and does what the peer's Line plans:
///   packet -> FlowQueue, served at a pace -> BlockWriter, which numbers it and adds repairs -> Outbox
/// On a good line it plans neither, and packets are written straight into their place in the Outbox.
class Outlet {
public:
    Outlet(Switchboard::Tables& tables, Outbox& outbox, Transmitter& transmitter, Alarms& alarms)
        : tables_{tables}, outbox_{outbox}, transmitter_{transmitter}, alarms_{alarms} {}

    /// Takes the peer's send lock, after releasing any other peer. Only traffic may bring a report about.
    void address_to(Channel& channel, Instant now, bool for_traffic = true);
    /// Sends what is due, sets an alarm for the rest, and lets the peer go.
    void release();

    /// Where to write the next inner packet. Empty, and counted, if it can never fit.
    MutableBytes reserve(std::size_t size);
    /// `ip` lies within what was reserved.
    void commit(MutableBytes packet, const std::optional<IpPacket>& ip);

private:
    void serve_queue();
    void send(Bytes packet, const std::optional<IpPacket>& ip);
    [[nodiscard]] bool can_protect(std::size_t size) const;
    void close_block_if_due();
    void put(Bytes payload, std::size_t inner_size = 0, std::uint8_t tos = 0);
    [[nodiscard]] std::uint8_t tos_of(const std::optional<IpPacket>& ip) const;
    [[nodiscard]] bool looks_like_message(Bytes packet) const;

    Switchboard::Tables& tables_;
    Outbox& outbox_;
    Transmitter& transmitter_;
    Alarms& alarms_;
    Buffer packet_;
    Buffer message_;

    // Of the peer in hand.
    Channel* channel_ = nullptr;
    Instant now_{};
    line::Plan plan_;
    bool queues_ = false;
    bool direct_ = true;
};

}  // namespace vpn
