#pragma once

#include <string>
#include <string_view>

#include "core/config/config.hpp"
#include "core/peering/peer_info.hpp"

namespace vpn {

class Session;

/// What two ends have agreed: the cipher, the peer id and the protocol's options. A server pushes it, and
/// point-to-point peers each work it out. An empty cipher means that they share none.
using Terms = PushedConfig;

/// What a peer said of itself in its key message.
struct Offer {
    PeerInfo info;
    std::string options;
};

/// A server's choice for a client that pulls, but for the peer id. `ciphers` are ours, best first.
Terms choose_terms(const std::vector<std::string>& ciphers, std::string_view fallback, const Offer& client);
/// A client's reading of a whole push.
Terms pushed_terms(const Config& with_push, const Offer& server);
/// The peer id is left to p2p_peer_id(), which needs both key messages.
Terms p2p_terms(const Config& config, const Offer& peer);
std::optional<std::uint32_t> p2p_peer_id(const Terms& terms, const Offer& peer, const Session& session);

/// Names both lists, and the fix.
std::string explain_no_shared_cipher(const std::vector<std::string>& ours, const Offer& peer);

/// The time for packet ids and tokens. It follows the boot clock, so that it never steps back.
inline UnixTime unix_time_at(Instant now, UnixTime at_boot) {
    return at_boot + whole_seconds(now.time_since_epoch());
}

/// The data channel that the configuration and the terms describe.
PeerOptions peer_options_for(const Config& config, const Terms& terms, UnixTime now);

}  // namespace vpn
