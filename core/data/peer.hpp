#pragma once

#include <memory>
#include <optional>
#include <span>

#include "core/access/rule.hpp"
#include "core/base/time.hpp"
#include "core/data/notice.hpp"
#include "core/data/path.hpp"
#include "core/data/peer_options.hpp"
#include "core/data/rate_meter.hpp"
#include "core/data/traffic.hpp"
#include "core/line/stats.hpp"
#include "crypto/secret.hpp"

namespace vpn {

/// Times are Instant{} until the thing first happens.
struct PeerStats {
    Traffic traffic;
    Instant last_sent{};
    Instant last_received{};  ///< an authentic, fresh packet; pings count
    Instant last_traffic{};   ///< an inner packet, either way
    /// When an inner packet first went out after the last packet came in.
    std::optional<Instant> unanswered_since;
};

/// The data channel to one peer: its keys, path and counters. Any thread may call any method.
class Peer {
public:
    /// Throws vpn::Error if the options name an unknown cipher or digest, or do not go together.
    Peer(PeerHandle handle, PeerOptions options);
    ~Peer();

    [[nodiscard]] PeerHandle handle() const;
    [[nodiscard]] const PeerOptions& options() const;

    /// Receives under this key from now on. Two keys are held: a third displaces the older. A static key has id 0.
    /// Packet ids start afresh, so a negotiated key must never be installed twice.
    void install_key(KeyId key_id, const crypto::KeyBlock& block, int send_slot, int receive_slot);
    /// Sends under an installed key. That also happens by itself once the peer is seen to use the newer key, or when
    /// the key in use is displaced.
    void send_with(KeyId key_id);
    /// Forgets a key. If it was the sending key, the other one takes over.
    void retire_key(KeyId key_id);

    /// Moves a static key's packet ids on to the next second, which makes the peer forget the ids that it has seen.
    void renumber();
    /// Lets the next packet under a static key set the peer's time back, unless another is accepted first.
    void follow_earlier_clock();

    /// Sends a ping or an OCC message, framed like any payload. Without a key or a path, it counts as dropped.
    void send_message(Bytes payload, Transmitter& transmitter, Instant now);

    /// From now on the peer can start only what these allow; with none, anything. Not for a tap device.
    void set_access_rules(std::span<const AccessRule> rules);

    /// Redirects sends, and for a peer that may not float, says where packets must come from. A peer that is found by
    /// its path, as a server's are, is moved with Switchboard::move_peer instead.
    void set_path(const std::optional<Path>& path);
    [[nodiscard]] std::optional<Path> path() const;
    /// Clamps and cuts TCP to outer IP packets of this size, if that is less than `mssfix` allows and that is not off;
    /// zero lifts it. An MTU that the Transmitter reports does the same by itself, for ten minutes.
    void set_path_mtu(std::size_t mtu);
    /// That size, or the reported one if it is less; 0 if there is neither.
    [[nodiscard]] std::size_t path_mtu(Instant now) const;
    /// Asks the transmitter for such a report. Returns the MTU taken from it, or 0.
    std::size_t learn_route_mtu(Transmitter& transmitter, Instant now);
    /// If TCP flows may have begun while the path was wider, tells the far ends of the latest ones its size, by ICMP
    /// through the tunnel. Returns whether any were told, in which case it is worth calling again later.
    bool warn_tcp_senders(Transmitter& transmitter, Instant now);
    /// The largest message that makes an outer IP packet of at most this size, and is within the device's MTU.
    [[nodiscard]] std::size_t largest_message(std::size_t outer_size) const;

    [[nodiscard]] PeerStats stats() const;
    [[nodiscard]] Rates rates(Instant now) const;
    [[nodiscard]] LineStats line_stats() const;
    /// Stands in those statistics unless the data channel measures one.
    void set_control_round_trip(std::optional<Duration> round_trip);

    /// The two directions, which the workers drive.
    struct Channel;
    [[nodiscard]] Channel& channel() { return *channel_; }

private:
    std::unique_ptr<Channel> channel_;
};

}  // namespace vpn
