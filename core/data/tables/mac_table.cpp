#include "core/data/tables/mac_table.hpp"

#include "crypto/random.hpp"

namespace vpn {

std::size_t MacTable::Hash::operator()(const MacAddress& mac) const {
    return crypto::keyed_hash(mac);
}

MacTable::Outcome MacTable::learn(Bytes mac, Peer::Channel& peer, std::size_t limit, Instant now) {
    if (is_group_mac(mac)) return Outcome::refused;
    const MacAddress key = Reader{mac}.array<6>();
    const std::lock_guard lock{mutex_};
    Stations& own = by_peer_[&peer];
    const auto known = by_mac_.find(key);
    if (known != by_mac_.end() && known->second->peer == &peer) {
        known->second->last_seen = now;
        own.splice(own.end(), own, known->second);
        return Outcome::known;
    }

    if (own.size() >= limit) {
        if (own.empty() || now - own.front().last_seen < silence_before_eviction) return Outcome::refused;
        by_mac_.erase(own.front().mac);
        own.pop_front();
    }
    if (known != by_mac_.end()) by_peer_.at(known->second->peer).erase(known->second);
    by_mac_[key] = own.insert(own.end(), {key, &peer, now});
    return Outcome::learnt;
}

Peer::Channel* MacTable::find(Bytes mac) const {
    const std::lock_guard lock{mutex_};
    const auto known = by_mac_.find(Reader{mac}.array<6>());
    return known == by_mac_.end() ? nullptr : known->second->peer;
}

std::vector<MacAddress> MacTable::stations_of(const Peer::Channel& peer) const {
    const std::lock_guard lock{mutex_};
    std::vector<MacAddress> macs;
    if (const auto own = by_peer_.find(&peer); own != by_peer_.end()) {
        for (const Station& station : own->second) macs.push_back(station.mac);
    }
    return macs;
}

void MacTable::forget(const Peer::Channel& peer) {
    const std::lock_guard lock{mutex_};
    const auto stations = by_peer_.find(&peer);
    if (stations == by_peer_.end()) return;
    for (const Station& station : stations->second) by_mac_.erase(station.mac);
    by_peer_.erase(stations);
}

}  // namespace vpn
