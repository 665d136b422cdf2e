#pragma once

#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "core/data/peer.hpp"

namespace vpn {

struct SwitchboardOptions {
    WireFormat format = WireFormat::tls;
    bool tap = false;
    bool client_to_client = false;           ///< pass packets between peers without the device
    std::size_t max_macs_per_peer = 256;     ///< tap: `max-routes-per-client`
    std::optional<IpAddress> ipv6_refuser;   ///< `block-ipv6`: peers' IPv6 is answered with "no route", from here
    std::size_t holding_budget = 256 << 20;  ///< for the queues and repairers of all peers
};

/// Says which peer a packet belongs to. The control thread calls these methods, and the workers read the tables.
/// Each worker holds a lock of its own for the length of a batch; a change takes them all.
///
/// From the network, a server finds a peer by its id (DATA_V2 over UDP) or else by its path. With a default peer, ids
/// are ignored and what matches no path is the default peer's. From the device, everything goes to the default peer
/// if there is one, and otherwise by the longest matching route, or on tap by the learnt MAC address.
/// Multicast goes to all.
class Switchboard {
public:
    explicit Switchboard(SwitchboardOptions options = {});
    ~Switchboard();

    void set_options(const SwitchboardOptions& options);

    /// The new peer takes over its id and its path from any peer that has them. Throws as Peer's constructor does.
    std::shared_ptr<Peer> add_peer(PeerOptions options, const std::optional<Path>& path = std::nullopt);
    /// Removes its routes and MAC addresses too. Once this returns, no worker uses the peer.
    void remove_peer(Peer& peer);
    /// Sends to the peer by this path, and finds it by it. If another peer holds the path, returns false and puts
    /// this peer back on the path that it was last given.
    bool move_peer(Peer& peer, const Path& path);
    /// For a client or a point-to-point tunnel. Null for none.
    void set_default_peer(const std::shared_ptr<Peer>& peer);

    /// Packets for this network go to the peer, which may also use it as a source. Takes it from any other peer,
    /// and says whether it did.
    bool add_route(const Network& network, Peer& peer);
    /// Does nothing if another peer has taken the route since.
    void remove_route(const Network& network, Peer& peer);

    /// The peer that it is routed to, or 0.
    [[nodiscard]] PeerHandle owner_of(const IpAddress& address) const;
    [[nodiscard]] bool has_route(const Network& network) const;
    [[nodiscard]] std::set<Network> routes_of(const Peer& peer) const;
    /// On tap: the stations that have been heard behind the peer.
    [[nodiscard]] std::vector<MacAddress> stations_of(const Peer& peer) const;

    /// Of all peers, past and present, and of packets that were nobody's. It visits every peer: call it for reports.
    [[nodiscard]] Traffic totals() const;

    /// What the workers read.
    struct Tables;
    [[nodiscard]] Tables& tables() { return *tables_; }

private:
    std::unique_ptr<Tables> tables_;
};

}  // namespace vpn
