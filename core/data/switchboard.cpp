#include "core/data/switchboard.hpp"

#include "core/data/flow/channel.hpp"
#include "core/data/tables.hpp"

namespace vpn {
namespace {

template <typename Index, typename Key>
void erase_if_held_by(Index& index, const std::optional<Key>& key, Peer& peer) {
    if (!key) return;
    const auto found = index.find(*key);
    if (found != index.end() && found->second == &peer.channel()) index.erase(found);
}

}  // namespace

Switchboard::Switchboard(SwitchboardOptions options) : tables_{std::make_unique<Tables>()} {
    tables_->options = options;
}

Switchboard::~Switchboard() = default;

void Switchboard::set_options(const SwitchboardOptions& options) {
    const WorkerLocks::Pause pause{tables_->locks};
    tables_->options = options;
}

std::shared_ptr<Peer> Switchboard::add_peer(PeerOptions options, const std::optional<Path>& path) {
    auto peer = std::make_shared<Peer>(++tables_->last_handle, std::move(options));
    peer->set_path(path);
    const WorkerLocks::Pause pause{tables_->locks};
    tables_->peers[peer->handle()] = {peer, path};
    if (const auto id = peer->options().peer_id) tables_->by_id[*id] = &peer->channel();
    if (path) tables_->by_path[*path] = &peer->channel();
    return peer;
}

void Switchboard::remove_peer(Peer& peer) {
    const WorkerLocks::Pause pause{tables_->locks};
    const auto node = tables_->peers.extract(peer.handle());
    if (node.empty()) return;
    erase_if_held_by(tables_->by_id, peer.options().peer_id, peer);
    erase_if_held_by(tables_->by_path, node.mapped().path, peer);
    for (const Network& network : node.mapped().routes) tables_->routes.remove(network);
    tables_->macs.forget(peer.channel());
    if (tables_->default_peer.get() == &peer) tables_->default_peer.reset();
    tables_->recount(peer.channel().sending.held, 0);
    tables_->recount(peer.channel().receiving.held, 0);
    tables_->departed += peer.stats().traffic;
}

bool Switchboard::move_peer(Peer& peer, const Path& path) {
    const WorkerLocks::Pause pause{tables_->locks};
    const auto found = tables_->peers.find(peer.handle());
    if (found == tables_->peers.end()) return false;
    Tables::Entry& entry = found->second;
    const Channel* holder = tables_->holder_of(path);
    const bool free = holder == nullptr || holder == &peer.channel();
    if (free) {
        erase_if_held_by(tables_->by_path, entry.path, peer);
        tables_->by_path[path] = &peer.channel();
        entry.path = path;
    }
    peer.set_path(entry.path);
    return free;
}

void Switchboard::set_default_peer(const std::shared_ptr<Peer>& peer) {
    const WorkerLocks::Pause pause{tables_->locks};
    tables_->default_peer = peer;
}

bool Switchboard::add_route(const Network& network, Peer& peer) {
    const WorkerLocks::Pause pause{tables_->locks};
    const auto found = tables_->peers.find(peer.handle());
    if (found == tables_->peers.end()) return false;
    const Channel* before = tables_->routes.add(network, peer.channel());
    if (before != nullptr) tables_->peers.at(before->handle).routes.erase(network.base());
    found->second.routes.insert(network.base());
    return before != nullptr && before != &peer.channel();
}

void Switchboard::remove_route(const Network& network, Peer& peer) {
    const WorkerLocks::Pause pause{tables_->locks};
    const auto found = tables_->peers.find(peer.handle());
    if (found == tables_->peers.end()) return;
    if (found->second.routes.erase(network.base()) != 0) tables_->routes.remove(network);
}

PeerHandle Switchboard::owner_of(const IpAddress& address) const {
    const Channel* owner = tables_->routes.find(address);
    return owner != nullptr ? owner->handle : 0;
}

bool Switchboard::has_route(const Network& network) const {
    return tables_->routes.contains(network);
}

std::set<Network> Switchboard::routes_of(const Peer& peer) const {
    return tables_->peers.at(peer.handle()).routes;
}

std::vector<MacAddress> Switchboard::stations_of(const Peer& peer) const {
    return tables_->macs.stations_of(tables_->peers.at(peer.handle()).peer->channel());
}

Traffic Switchboard::totals() const {
    // Only the calling thread changes the list of peers, so the workers need not wait for this.
    Traffic total = tables_->locks.strays();
    total += tables_->departed;
    for (const auto& [handle, entry] : tables_->peers) total += entry.peer->stats().traffic;
    return total;
}

}  // namespace vpn
