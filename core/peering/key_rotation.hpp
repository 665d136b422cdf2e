#pragma once

#include <optional>

#include "core/config/config.hpp"
#include "core/control/session.hpp"
#include "core/data/peer.hpp"
#include "core/peering/terms.hpp"

namespace vpn {

/// Carries each key from the control channel to the data channel, and asks for the next one in time.
/// No packet is lost, because a key is received with at once but sent with only when the peer must have it too.
class KeyRotation {
public:
    /// Installs the session's first key. The session and the peer must outlive this.
    KeyRotation(Session& session, Peer& peer, const Config& config, const Terms& terms, Instant now);

    /// Installs the key that the session has just negotiated with an authenticated peer.
    void install_next(Instant now);
    /// The peer has begun another key, so it has the last one, and may have dropped the one before.
    void handle_renegotiating();
    /// The peer takes the newest key only once its user has logged in again, and shows that by using it.
    void await_verdict(Instant deadline);
    void handle_notice(const Notice& notice, Instant now);
    /// Call it after each packet too, as an ack may be what it waits for.
    void handle_timeout(Instant now);
    [[nodiscard]] Instant next_timeout() const;

private:
    void install(Instant now);
    void change_over();

    Session& session_;
    Peer& peer_;
    bool as_server_;
    bool by_exporter_;
    Seconds shortest_life_;
    Seconds longest_life_;
    Seconds transition_window_;
    Seconds handshake_window_;
    Duration changeover_delay_;

    KeyId newest_ = 0;
    std::optional<KeyId> older_;
    bool awaits_verdict_ = false;
    Instant change_over_at_ = never;
    Instant retire_at_ = never;
    Instant renegotiate_at_ = never;
};

}  // namespace vpn
