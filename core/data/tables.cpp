#include "core/data/tables.hpp"

#include <bit>

#include "crypto/random.hpp"

namespace vpn {

std::size_t RouteTable::Hash::operator()(const Bits& bits) const noexcept {
    // Routes come from the operator, so no one can aim at a bucket, and the table's prime size does the mixing.
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    return std::rotl(bits.first, 32) ^ bits.second * golden_ratio;
}

RouteTable::Bits RouteTable::leading_bits(const IpAddress& address, int prefix) {
    const auto mask = [](int ones) { return ones <= 0 ? 0 : ~std::uint64_t{0} << (64 - std::min(ones, 64)); };
    return {load64(address.octets.data()) & mask(prefix), load64(&address.octets[8]) & mask(prefix - 64)};
}

Peer::Channel* RouteTable::add(const Network& network, Peer::Channel& owner) {
    Routes& routes = by_family_[static_cast<std::size_t>(network.address.family)];
    return std::exchange(routes[network.prefix][leading_bits(network.address, network.prefix)], &owner);
}

void RouteTable::remove(const Network& network) {
    Routes& routes = by_family_[static_cast<std::size_t>(network.address.family)];
    routes[network.prefix].erase(leading_bits(network.address, network.prefix));
    if (routes[network.prefix].empty()) routes.erase(network.prefix);
}

bool RouteTable::contains(const Network& network) const {
    const Routes& routes = by_family_[static_cast<std::size_t>(network.address.family)];
    const auto level = routes.find(network.prefix);
    return level != routes.end() && level->second.contains(leading_bits(network.address, network.prefix));
}

Peer::Channel* RouteTable::find(const IpAddress& address) const {
    for (const auto& [prefix, level] : by_family_[static_cast<std::size_t>(address.family)]) {
        if (const auto route = level.find(leading_bits(address, prefix)); route != level.end()) return route->second;
    }
    return nullptr;
}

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

WorkerLocks::Member::Member(WorkerLocks& locks) : locks_{locks} {
    const std::lock_guard gate{locks_.gate_};
    locks_.seats_.push_back(this);
}

WorkerLocks::Member::~Member() {
    const std::lock_guard gate{locks_.gate_};
    locks_.seats_.remove(this);
    locks_.past_strays_ += strays;
}

std::unique_lock<std::mutex> WorkerLocks::Member::lock() {
    // Mutexes are not fair: a busy worker would take its own back each time before the control thread had woken.
    if (locks_.pausing_.load(std::memory_order_relaxed)) const std::lock_guard wait_for_the_change{locks_.gate_};
    return std::unique_lock{mutex_};
}

WorkerLocks::Pause::Pause(WorkerLocks& locks) : locks_{locks}, gate_{locks.gate_} {
    locks_.pausing_ = true;
    for (Member* seat : locks_.seats_) seat->mutex_.lock();
}

WorkerLocks::Pause::~Pause() {
    locks_.pausing_ = false;
    for (Member* seat : locks_.seats_) seat->mutex_.unlock();
}

Traffic WorkerLocks::strays() {
    const Pause pause{*this};
    Traffic total = past_strays_;
    for (const Member* seat : seats_) total += seat->strays;
    return total;
}

std::size_t Switchboard::Tables::PathHash::operator()(const Path& path) const {
    if (path.transport == Transport::tcp) return path.link;
    std::array<std::uint8_t, 18> key{};
    std::copy(path.remote.address.octets.begin(), path.remote.address.octets.end(), key.begin());
    store16(&key[16], path.remote.port);
    return crypto::keyed_hash(key);
}

Peer::Channel* Switchboard::Tables::holder_of(const Path& path) const {
    const auto found = by_path.find(path);
    return found == by_path.end() ? nullptr : found->second;
}

Peer::Channel* Switchboard::Tables::sender_of(const Path& path, std::uint32_t peer_id) const {
    if (default_peer) {
        Peer::Channel* holder = peers.size() > 1 ? holder_of(path) : nullptr;
        return holder != nullptr ? holder : &default_peer->channel();
    }
    if (peer_id == no_peer_id || path.transport == Transport::tcp) return holder_of(path);
    const auto found = by_id.find(peer_id);
    return found == by_id.end() ? nullptr : found->second;
}

std::size_t Switchboard::Tables::most_to_hold() const {
    return held > options.holding_budget ? options.holding_budget / (2 * peers.size()) : SIZE_MAX;
}

void Switchboard::Tables::recount(std::size_t& counted, std::size_t size) {
    if (size != counted) held += size - std::exchange(counted, size);
}

}  // namespace vpn
