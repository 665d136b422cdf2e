#pragma once

#include <set>
#include <unordered_map>

#include "core/data/switchboard.hpp"
#include "core/data/tables/mac_table.hpp"
#include "core/data/tables/route_table.hpp"
#include "core/data/tables/worker_locks.hpp"

namespace vpn {

/// Changed only by the Switchboard, during a WorkerLocks::Pause. A worker reads them under the lock of its seat.
struct Switchboard::Tables {
    struct Entry {
        std::shared_ptr<Peer> peer;
        std::optional<Path> path;  ///< the last that the control plane gave it
        std::set<Network> routes;
    };
    struct PathHash {
        std::size_t operator()(const Path& path) const;
    };
    struct SamePeer {
        bool operator()(const Path& a, const Path& b) const { return a.same_peer(b); }
    };

    [[nodiscard]] Peer::Channel* holder_of(const Path& path) const;
    /// Whose packet this claims to be.
    [[nodiscard]] Peer::Channel* sender_of(const Path& path, std::uint32_t peer_id) const;

    WorkerLocks locks;
    SwitchboardOptions options;
    std::unordered_map<PeerHandle, Entry> peers;
    std::unordered_map<std::uint32_t, Peer::Channel*> by_id;
    std::unordered_map<Path, Peer::Channel*, PathHash, SamePeer> by_path;
    std::shared_ptr<Peer> default_peer;
    RouteTable routes;
    MacTable macs;

    PeerHandle last_handle = 0;
    Traffic departed;
};

}  // namespace vpn
