#pragma once

#include "core/control/session.hpp"
#include "core/data/peer.hpp"

namespace vpn {

/// Finds a dead connection within seconds. When traffic goes out and nothing returns, it asks on the control channel,
/// which a live peer always answers; so a one-way stream raises no alarm.
class StallDetector {
public:
    /// The session and the peer must outlive this.
    StallDetector(Session& session, Peer& peer, Instant now) : session_{session}, peer_{peer}, next_check_{now} {}

    /// Asks at once, whether or not there is traffic.
    void suspect(Instant now);
    /// Call it after each packet too.
    void handle_timeout(Transmitter& transmitter, Instant now);
    [[nodiscard]] Instant next_timeout() const { return next_check_; }
    [[nodiscard]] bool asking() const { return asking_since_ != never; }
    [[nodiscard]] bool stalled() const { return stalled_; }

private:
    /// Counted, since the time of a packet cannot tell an instant answer from what came just before the question.
    [[nodiscard]] std::uint64_t packets_heard() const;

    Session& session_;
    Peer& peer_;
    Instant next_check_;
    Instant asking_since_ = never;
    std::uint64_t heard_when_asked_ = 0;
    bool stalled_ = false;
};

/// Proves that the peer hears us and we it, as of now. Packets that were on their way prove nothing, so it waits until
/// no acknowledgement is due, and then draws one.
class PathCheck {
public:
    void start(Instant now);
    /// Call it after each packet too.
    void handle_timeout(Session& session, Transmitter& transmitter, Instant now);
    [[nodiscard]] Instant next_timeout() const { return probe_at_; }
    [[nodiscard]] bool running() const { return probe_at_ != never; }

private:
    Instant probe_at_ = never;
    std::optional<std::uint64_t> acks_before_;
};

}  // namespace vpn
