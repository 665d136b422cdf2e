#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <unordered_map>

#include "core/data/peer.hpp"
#include "core/data/switchboard.hpp"
#include "core/data/traffic.hpp"

namespace vpn {

/// Longest-prefix matching, by one hash lookup for each prefix length in use: a server's many host routes cost one.
class RouteTable {
public:
    /// Returns the peer that had the network before, if any.
    Peer::Channel* add(const Network& network, Peer::Channel& owner);
    void remove(const Network& network);
    /// Whether this very network has a route.
    [[nodiscard]] bool contains(const Network& network) const;
    [[nodiscard]] Peer::Channel* find(const IpAddress& address) const;

private:
    using Bits = std::pair<std::uint64_t, std::uint64_t>;
    struct Hash {
        std::size_t operator()(const Bits& bits) const noexcept;
    };
    /// By prefix length, longest first.
    using Routes = std::map<int, std::unordered_map<Bits, Peer::Channel*, Hash>, std::greater<>>;

    static Bits leading_bits(const IpAddress& address, int prefix);

    std::array<Routes, 2> by_family_;
};

/// Broadcast or multicast.
inline bool is_group_mac(Bytes mac) {
    return (mac[0] & 1) != 0;
}

/// Which peer each Ethernet station is behind. The workers write it too, so it has a lock of its own.
class MacTable {
public:
    enum class Outcome : std::uint8_t { known, learnt, refused };

    /// A station moves to the peer that last spoke for it. A peer that has `limit` of them gets another only in place
    /// of one that has been silent for a minute.
    Outcome learn(Bytes mac, Peer::Channel& peer, std::size_t limit, Instant now);
    [[nodiscard]] Peer::Channel* find(Bytes mac) const;
    [[nodiscard]] std::vector<MacAddress> stations_of(const Peer::Channel& peer) const;
    void forget(const Peer::Channel& peer);

private:
    static constexpr Duration silence_before_eviction = 1min;

    struct Hash {
        std::size_t operator()(const MacAddress& mac) const;
    };
    struct Station {
        MacAddress mac;
        Peer::Channel* peer;
        Instant last_seen;
    };
    /// The longest silent first.
    using Stations = std::list<Station>;

    mutable std::mutex mutex_;
    std::unordered_map<const Peer::Channel*, Stations> by_peer_;
    std::unordered_map<MacAddress, Stations::iterator, Hash> by_mac_;
};

/// A readers-writer lock in which each reader has a mutex of its own, so that workers share no cache line.
class WorkerLocks {
public:
    /// One worker's place, for as long as it lives.
    class Member {
    public:
        explicit Member(WorkerLocks& locks);
        ~Member();
        Member(const Member&) = delete;
        Member& operator=(const Member&) = delete;

        [[nodiscard]] std::unique_lock<std::mutex> lock();

        Traffic strays;  ///< drops that were no peer's; under the lock

    private:
        friend WorkerLocks;
        WorkerLocks& locks_;
        std::mutex mutex_;
    };

    /// Keeps all workers out for as long as it lives.
    class Pause {
    public:
        explicit Pause(WorkerLocks& locks);
        ~Pause();
        Pause(const Pause&) = delete;
        Pause& operator=(const Pause&) = delete;

    private:
        WorkerLocks& locks_;
        std::lock_guard<std::mutex> gate_;
    };

    /// Of all workers, past and present.
    [[nodiscard]] Traffic strays();

private:
    std::mutex gate_;
    std::atomic<bool> pausing_{false};
    std::list<Member*> seats_;
    Traffic past_strays_;
};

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
    /// What one queue or repairer may hold: anything, until all together are over budget, and then an equal part of it.
    [[nodiscard]] std::size_t most_to_hold() const;
    /// Brings one's part of `held` up to date.
    void recount(std::size_t& counted, std::size_t size);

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
    std::atomic<std::size_t> held = 0;  ///< the workers write this too
};

}  // namespace vpn
