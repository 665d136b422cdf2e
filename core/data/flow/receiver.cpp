#include "core/data/flow/receiver.hpp"

#include "core/data/path.hpp"

namespace vpn {
namespace {

constexpr unsigned moves_per_second = 16;

}  // namespace

Receiver::Receiver(Switchboard::Tables& tables, Traffic& strays, Delivery& delivery, ControlSink& control)
    : tables_{tables}, strays_{strays}, delivery_{delivery}, control_{control} {
    parcels_.reserve(max_group);
}

void Receiver::from_network(std::span<const Arrival> arrivals, Instant now) {
    now_ = now;
    const Path* path = nullptr;
    for (const Arrival& arrival : arrivals) {
        // Equal paths share an address, so that packets are grouped by comparing pointers.
        if (path == nullptr || *path != arrival.path) path = &arrival.path;
        MutableBytes rest = arrival.data;
        const std::size_t stride = arrival.stride != 0 ? arrival.stride : rest.size();
        while (!rest.empty()) {
            if (path->transport == Transport::tcp) {
                take(*path, pop_frame(rest));
            } else {
                const MutableBytes datagram = rest.first(std::min(stride, rest.size()));
                rest = rest.subspan(datagram.size());
                take(*path, datagram);
            }
        }
    }
    open_group();
}

void Receiver::take(const Path& path, MutableBytes packet) {
    Group group{&path};
    if (tables_.options.format == WireFormat::tls && !packet.empty()) {
        const Opcode opcode = opcode_of(packet[0]);
        if (opcode != Opcode::data_v1 && opcode != Opcode::data_v2) {
            // The data before it may move the peer to this path, and the control plane must hear of that first.
            open_group();
            control_.control_packet(path, packet);
            return;
        }
        group.key_id = key_id_of(packet[0]);
        group.header_size = opcode == Opcode::data_v2 ? data_v2_header_size : data_v1_header_size;
    }
    if (packet.size() <= group.header_size) {
        strays_.count(Drop::malformed);
        return;
    }
    const bool has_peer_id = group.header_size == data_v2_header_size;
    if (has_peer_id) group.peer_id = load32(packet.data()) & no_peer_id;

    if (group != group_ || parcels_.size() == max_group) {
        open_group();
        group_ = group;
    }
    crypto::Parcel& parcel = parcels_.emplace_back();
    parcel.body = packet.subspan(group.header_size);
    parcel.bound_header = has_peer_id ? group.header_size : 0;
}

void Receiver::open_group() {
    if (parcels_.empty()) return;
    Channel* channel = tables_.sender_of(*group_.path, group_.peer_id);
    if (channel == nullptr || !admits(*channel)) {
        strays_.count(Drop::unknown_peer, parcels_.size());
    } else {
        const std::lock_guard lock{channel->receiving.lock};
        if (DataKey* key = channel->find_key(group_.key_id)) {
            open_under(*channel, *key);
        } else {
            channel->receiving.traffic.count(Drop::no_key, parcels_.size());
        }
    }
    parcels_.clear();
}

bool Receiver::admits(const Channel& channel) const {
    const std::optional<Path> known = channel.whereabouts.path();
    if (!known || known->same_peer(*group_.path)) return true;
    if (!channel.options.may_float) return false;
    // A server's TCP client is its connection; only the one peer of a point-to-point tunnel can come back by another.
    return tables_.default_peer || (known->transport == Transport::udp && group_.path->transport == Transport::udp);
}

void Receiver::open_under(Channel& channel, DataKey& key) {
    std::array<Verdict, max_group> all_verdicts;
    const std::span verdicts = std::span{all_verdicts}.first(parcels_.size());
    const line::Tally before = key.opening.tally();
    key.opening.open(parcels_, verdicts);

    const auto any = [&](Verdict wanted) {
        return std::find(verdicts.begin(), verdicts.end(), wanted) != verdicts.end();
    };
    const bool any_newest = any(Verdict::newest);
    // A straggler from the old address must not draw the peer back there.
    if (any_newest) follow(channel);
    bool is_report_due = false;
    if (any_newest || any(Verdict::late)) {
        heard_under(channel, key);
        is_report_due = channel.line.note_arrivals(key.opening.tally() - before, now_);
    }

    Traffic& traffic = channel.receiving.traffic;
    delivery_.begin(channel, *group_.path, now_);
    for (std::size_t index = 0; index < parcels_.size(); ++index) {
        const crypto::Parcel& parcel = parcels_[index];
        if (verdicts[index] == Verdict::newest || verdicts[index] == Verdict::late) {
            ++traffic.packets_in;
            traffic.bytes_in += group_.header_size + parcel.body.size();
            delivery_.deliver(parcel.payload);
        } else {
            refuse(channel, parcel, verdicts[index]);
        }
    }
    delivery_.end(is_report_due);

    if (channel.should_replace(key, key.opening.worn())) notify(channel, Notice::Kind::key_worn);
}

void Receiver::refuse(Channel& channel, const crypto::Parcel& parcel, Verdict verdict) {
    if (verdict != Verdict::forged) {
        channel.receiving.traffic.count(verdict == Verdict::no_key ? Drop::no_key : Drop::replayed);
        if (channel.policy.is_static) notify(channel, Notice::Kind::stale);
        return;
    }
    channel.receiving.traffic.count(Drop::forged);
    const Bytes packet{parcel.body.data() - group_.header_size, group_.header_size + parcel.body.size()};
    notify(channel, Notice::Kind::undecryptable, packet);
}

void Receiver::heard_under(Channel& channel, DataKey& key) {
    channel.receiving.last_packet = now_;
    channel.receiving.rate.note(channel.receiving.traffic.bytes_in, now_);
    channel.unanswered_since.store(never, std::memory_order_relaxed);
    if (const std::uint32_t epoch = key.opening.epoch_to_match(); epoch > key.matched_epoch) {
        const std::lock_guard lock{channel.sending.lock};
        key.sealing.reach_epoch(epoch);
        key.matched_epoch = epoch;
    }
    if (std::exchange(key.heard, true)) return;
    {
        const std::lock_guard lock{channel.sending.lock};
        if (channel.sending.key == nullptr || &key == channel.keys.front().get()) channel.sending.key = &key;
    }
    control_.notice({channel.handle, Notice::Kind::first_packet, group_.key_id, *group_.path});
}

void Receiver::follow(Channel& channel) {
    const std::optional<Path> path = channel.whereabouts.news_from(*group_.path);
    if (!path) return;
    const Channel* holder = tables_.holder_of(*path);
    const bool moved = (holder == nullptr || holder == &channel) && channel.whereabouts.follow(*path);
    if (moved) channel.line.forget_path();
    // A move is told at once, and then once a second until the control plane confirms it.
    const Notice notice{.kind = Notice::Kind::moved, .key_id = group_.key_id, .path = *path};
    channel.notify(control_, notice, now_, {}, moved ? moves_per_second : 1);
}

void Receiver::notify(Channel& channel, Notice::Kind kind, Bytes bytes) {
    channel.notify(control_, {.kind = kind, .key_id = group_.key_id, .path = *group_.path}, now_, bytes);
}

}  // namespace vpn
