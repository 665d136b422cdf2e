#include "core/data/peer.hpp"

#include "core/data/flow/outbox.hpp"

namespace vpn {

Peer::Peer(PeerHandle handle, PeerOptions options) : channel_{std::make_unique<Channel>(handle, std::move(options))} {}

Peer::~Peer() = default;

PeerHandle Peer::handle() const {
    return channel_->handle;
}

const PeerOptions& Peer::options() const {
    return channel_->options;
}

void Peer::install_key(KeyId key_id, const crypto::KeyBlock& block, int send_slot, int receive_slot) {
    auto key = std::make_unique<DataKey>(key_id, channel_->policy, block.slot(send_slot), block.slot(receive_slot));
    const std::lock_guard receive_lock{channel_->receiving.lock};
    const std::lock_guard send_lock{channel_->sending.lock};
    auto& [newer, older] = channel_->keys;
    const bool replaces_newer = newer && newer->id == key_id;
    const bool was_sending =
        channel_->sending.key != nullptr && channel_->sending.key == (replaces_newer ? newer : older).get();
    if (!replaces_newer) older = std::move(newer);
    newer = std::move(key);
    if (was_sending) channel_->sending.key = (replaces_newer ? newer : older).get();
}

void Peer::send_with(KeyId key_id) {
    const std::lock_guard lock{channel_->sending.lock};
    if (DataKey* key = channel_->find_key(key_id)) channel_->sending.key = key;
}

void Peer::retire_key(KeyId key_id) {
    const std::lock_guard receive_lock{channel_->receiving.lock};
    const std::lock_guard send_lock{channel_->sending.lock};
    const DataKey* key = channel_->find_key(key_id);
    if (key == nullptr) return;
    auto& [newer, older] = channel_->keys;
    if (key == newer.get()) std::swap(newer, older);
    if (channel_->sending.key == key) channel_->sending.key = newer.get();
    older.reset();
}

void Peer::renumber() {
    const std::lock_guard lock{channel_->sending.lock};
    if (DataKey* key = channel_->sending.key) key->sealing.renumber();
}

void Peer::follow_earlier_clock() {
    const std::lock_guard lock{channel_->receiving.lock};
    if (DataKey* key = channel_->find_key(0)) key->opening.follow_earlier_clock();
}

void Peer::send_message(Bytes payload, Transmitter& transmitter, Instant now) {
    Outbox outbox{transmitter, nullptr, payload.size() + Outbox::overhead};
    outbox.address_to(*channel_, now);
    outbox.put(payload);
    outbox.release();
}

void Peer::set_access_rules(std::span<const AccessRule> rules) {
    const std::lock_guard receive_lock{channel_->receiving.lock};
    const std::lock_guard send_lock{channel_->sending.lock};
    std::unique_ptr<AccessFilter>& filter = channel_->filter;
    if (rules.empty()) return filter.reset();
    if (!filter) filter = std::make_unique<AccessFilter>();
    filter->set_rules(rules);
}

void Peer::set_path(const std::optional<Path>& path) {
    channel_->whereabouts.set_path(path);
}

std::optional<Path> Peer::path() const {
    return channel_->whereabouts.path();
}

void Peer::set_path_mtu(std::size_t mtu) {
    channel_->whereabouts.set_mtu(mtu);
}

std::size_t Peer::path_mtu(Instant now) const {
    return channel_->whereabouts.mtu(now);
}

std::size_t Peer::learn_route_mtu(Transmitter& transmitter, Instant now) {
    const std::optional<Path> way = path();
    const std::size_t mtu = way ? transmitter.route_mtu(*way) : 0;
    return mtu != 0 ? channel_->whereabouts.learn_mtu(mtu, now) : 0;
}

bool Peer::warn_tcp_senders(Transmitter& transmitter, Instant now) {
    const std::size_t largest = channel_->largest_tcp_packet(path().value_or(Path{}), now);
    std::vector<Buffer> warnings;
    {
        const std::lock_guard lock{channel_->sending.lock};
        if (largest < channel_->sending.widest_clamp) warnings = channel_->sending.flows.take_too_big(largest);
    }
    for (Buffer& warning : warnings) {
        channel_->adjust(IpPacket::parse(warning).value(), Heading::into_tunnel, false, now);
        send_message(warning, transmitter, now);
    }
    return !warnings.empty();
}

std::size_t Peer::largest_message(std::size_t outer_size) const {
    return std::min(options().mtu,
                    channel_->inner_size({outer_size, SizeLimit::Of::outer_packet}, path().value_or(Path{})));
}

void Peer::set_control_round_trip(std::optional<Duration> round_trip) {
    channel_->line.set_control_round_trip(round_trip);
}

LineStats Peer::line_stats() const {
    return channel_->line.stats();
}

Rates Peer::rates(Instant now) const {
    const Channel::Side& in = channel_->receiving;
    const Channel::Side& out = channel_->sending;
    const std::lock_guard receive_lock{in.lock};
    const std::lock_guard send_lock{out.lock};
    return {in.rate.per_second(in.traffic.bytes_in, now), out.rate.per_second(out.traffic.bytes_out, now)};
}

PeerStats Peer::stats() const {
    const Channel::Side& in = channel_->receiving;
    const Channel::Side& out = channel_->sending;
    const std::lock_guard receive_lock{in.lock};
    const std::lock_guard send_lock{out.lock};
    PeerStats stats{in.traffic, out.last_packet, in.last_packet, std::max(in.last_traffic, out.last_traffic)};
    stats.traffic += out.traffic;
    if (const Instant since = channel_->unanswered_since; since != never) stats.unanswered_since = since;
    return stats;
}

}  // namespace vpn
