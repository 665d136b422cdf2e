#include "core/data/tables/tables.hpp"

#include "crypto/random.hpp"

namespace vpn {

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

}  // namespace vpn
