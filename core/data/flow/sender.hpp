#pragma once

#include "core/data/flow/outlet.hpp"
#include "core/data/tables.hpp"

namespace vpn {

/// One worker's way into the tunnel: route, split, adjust, and hand to the outlet. Call it under the worker's lock.
class Sender {
public:
    Sender(Switchboard::Tables& tables, Traffic& strays, Transmitter& transmitter, ControlSink& control,
           Alarms& alarms);

    void from_device(std::span<const MutableBytes> reads, Instant now);

    /// Passes on what another peer sent. It is on its way only after finish().
    void relay(Channel& channel, Bytes packet, Instant now);
    /// Sends what is due without a new packet, likewise.
    void tend(Channel& channel, Instant now, bool for_traffic) { outlet_.address_to(channel, now, for_traffic); }
    void finish() { outlet_.release(); }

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
    Outlet outlet_;
};

}  // namespace vpn
