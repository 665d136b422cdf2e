#pragma once

#include "core/data/flow/outbox.hpp"
#include "core/data/tables.hpp"

namespace vpn {

/// One worker's way into the tunnel: route, split, adjust, and hand to the outbox. Call it under the worker's lock.
class Sender {
public:
    Sender(Switchboard::Tables& tables, Traffic& strays, Transmitter& transmitter, ControlSink& control);

    void from_device(std::span<const MutableBytes> reads, Instant now);

    /// Passes on what another peer sent. It is on its way only after finish().
    void relay(Channel& channel, Bytes packet, Instant now);
    void finish() { outbox_.release(); }

private:
    static constexpr std::size_t reads_grouped = 64;

    void send_by_peer(std::span<const MutableBytes> reads, Instant now);
    Channel* route(MutableBytes read, Instant now);
    Channel* route_frame(MutableBytes read, Instant now);
    void send(Channel& channel, MutableBytes read, Instant now);
    void send_to_all(MutableBytes read, Instant now);
    bool loops(Channel& channel, const IpPacket& packet, Instant now);
    void note_tcp(Channel& channel, const IpPacket& packet, Instant now);
    void commit(Channel& channel, MutableBytes packet, Instant now);

    Switchboard::Tables& tables_;
    Traffic& strays_;
    ControlSink& control_;
    Outbox outbox_;
};

}  // namespace vpn
