#pragma once

#include <optional>
#include <string>

#include "core/config/config.hpp"
#include "core/data/notice.hpp"
#include "core/data/peer.hpp"

namespace vpn {

/// Pings a quiet peer, and says when to give it up. Packets only leave timestamps, which are read at the deadlines.
class Keepalive {
public:
    struct Expiry {
        bool reconnect;  ///< otherwise the tunnel is meant to end
        std::string reason;
    };

    Keepalive(const LivenessConfig& config, Instant now);

    /// Takes `inactive` and `session-timeout` anew. The pings stay as they were agreed with the peer.
    void set_limits(const LivenessConfig& config, Instant now);
    /// The ping timers too, which takes the peer's agreement.
    void reconfigure(const LivenessConfig& config, Instant now);
    /// `last_control` is when the control channel last heard from the peer.
    std::optional<Expiry> handle_timeout(Peer& peer, Instant last_control, Transmitter& transmitter, Instant now);
    [[nodiscard]] Instant next_timeout() const { return next_check_; }

private:
    LivenessConfig config_;
    Instant started_;
    Instant last_ping_;
    Instant last_active_;
    std::uint64_t bytes_when_active_ = 0;
    Instant next_check_;
};

/// Tells a peer, in the data channel, that we are leaving. Nothing acknowledges it, so it goes `copies` times.
void send_exit_notice(Peer& peer, int copies, Transmitter& transmitter, Instant now);
bool is_occ_notice(const Notice& notice, OccType type);

}  // namespace vpn
