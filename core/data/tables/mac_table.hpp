#pragma once

#include <list>
#include <mutex>
#include <unordered_map>

#include "core/data/switchboard.hpp"

namespace vpn {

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

}  // namespace vpn
