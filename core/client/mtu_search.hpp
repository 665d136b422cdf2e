#pragma once

#include "core/control/session.hpp"
#include "core/data/peer.hpp"

namespace vpn {

/// Finds a UDP path that drops large packets in silence, by sending padded probes of falling size, and clamps TCP to
/// the first size that is answered. On a sound path it costs one round trip.
class MtuSearch {
public:
    /// The session and the peer must outlive this.
    MtuSearch(Session& session, Peer& peer, Instant now);

    /// Call it after each packet too.
    void handle_timeout(Transmitter& transmitter, Instant now);
    [[nodiscard]] Instant next_timeout() const { return next_probe_; }
    [[nodiscard]] bool finished() const { return next_probe_ == never; }

private:
    Session& session_;
    Peer& peer_;
    std::size_t probes_sent_ = 0;
    Instant last_probe_ = never;
    Instant next_probe_;
};

}  // namespace vpn
