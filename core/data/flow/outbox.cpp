#include "core/data/flow/outbox.hpp"

#include "core/data/path.hpp"

namespace vpn {

Outbox::Outbox(Transmitter& transmitter, ControlSink* control, std::size_t capacity)
    : transmitter_{transmitter}, control_{control}, buffer_(capacity) {}

void Outbox::address_to(Channel& channel, Instant now) {
    if (channel_ == &channel) return;
    release();
    lock_ = std::unique_lock{channel.sending.lock};
    channel_ = &channel;
    now_ = now;
    path_ = channel.whereabouts.path();
    prefix_size_ = path_ && path_->transport == Transport::tcp ? tcp_prefix_size : 0;

    const PeerOptions& options = channel.options;
    const KeyId key_id = channel.sending.key != nullptr ? channel.sending.key->id : 0;
    store32(header_.data(), options.peer_id.value_or(0));
    header_[0] = first_byte_of(options.peer_id ? Opcode::data_v2 : Opcode::data_v1, key_id);
    const bool cuts = options.fragment.bytes != 0 && path_;
    largest_payload_ = cuts ? channel.largest_payload(options.fragment, *path_, now) : SIZE_MAX;
    largest_tcp_packet_ = path_ ? channel.largest_tcp_packet(*path_, now) : SIZE_MAX;
}

void Outbox::release() {
    if (channel_ == nullptr) return;
    flush();
    channel_ = nullptr;
    lock_ = {};
}

MutableBytes Outbox::payload_room(std::size_t size) {
    if (used_ + size + overhead > buffer_.size() || parcels_.size() == max_parcels) flush();
    const Envelope& envelope = channel_->envelope;
    return MutableBytes{buffer_}.subspan(used_ + prefix_size_ + envelope.header_size + envelope.layout.head, size);
}

MutableBytes Outbox::reserve(std::size_t size) {
    if (size == 0 || size + overhead > buffer_.size()) {
        count(size == 0 ? Drop::malformed : Drop::too_big);
        return {};
    }
    const std::size_t word_size = channel_->envelope.fragment_size;
    reserved_ = payload_room(word_size + size + max_framing_size);
    return reserved_.subspan(word_size + framing_headroom(channel_->options.framing), size);
}

void Outbox::commit(std::size_t inner_size, std::uint8_t tos) {
    tos_ = tos;
    const PeerOptions& options = channel_->options;
    const std::size_t word_size = channel_->envelope.fragment_size;
    const MutableBytes room = reserved_.subspan(word_size);
    const std::size_t size = room.size() - max_framing_size;
    const std::size_t framed =
        options.framing == Framing::none ? size : compressor_.frame(options.framing, options.compress, room);

    if (word_size != 0) store32(reserved_.data(), whole_packet_word);
    const bool fits =
        word_size + framed <= largest_payload_ ? append(word_size + framed) : append_pieces(room.first(framed));
    if (fits) {
        inner_bytes_ += inner_size;
    } else {
        count(Drop::too_big);
    }
}

void Outbox::put(Bytes payload, std::size_t inner_size, std::uint8_t tos) {
    const MutableBytes room = reserve(payload.size());
    if (room.empty()) return;
    std::copy(payload.begin(), payload.end(), room.begin());
    commit(inner_size, tos);
}

bool Outbox::append_pieces(Bytes packet) {
    being_cut_.assign(packet.begin(), packet.end());
    const std::size_t largest_piece = std::max(largest_payload_, fragment_word_size) - fragment_word_size;
    const auto plan = FragmentPlan::make(being_cut_, largest_piece, channel_->sending.next_fragment_number++);
    if (!plan) return false;
    for (std::size_t index = 0; index < plan->pieces(); ++index) {
        const Bytes piece = plan->piece(index);
        const MutableBytes payload = payload_room(fragment_word_size + piece.size());
        store32(payload.data(), plan->word(index));
        std::copy(piece.begin(), piece.end(), &payload[fragment_word_size]);
        if (!append(payload.size())) return false;
    }
    return true;
}

bool Outbox::append(std::size_t payload_size) {
    const Envelope& envelope = channel_->envelope;
    const std::size_t packet_size = envelope.header_size + envelope.layout.sealed_size(payload_size);
    if (prefix_size_ + packet_size > Run::max_bytes) return false;

    const MutableBytes datagram = MutableBytes{buffer_}.subspan(used_, prefix_size_ + packet_size);
    if (prefix_size_ != 0) store16(datagram.data(), static_cast<std::uint16_t>(packet_size));
    // Where the header is shorter, the rest lands on bytes that sealing overwrites.
    std::memcpy(&datagram[prefix_size_], header_.data(), header_.size());
    const MutableBytes body = datagram.subspan(prefix_size_ + envelope.header_size);
    // Filled in place: copying a temporary made of narrow stores stalls the processor for longer than all the rest.
    crypto::Parcel& parcel = parcels_.emplace_back();
    parcel.body = body;
    parcel.bound_header = envelope.header_size == data_v2_header_size ? data_v2_header_size : 0;
    parcel.payload = body.subspan(envelope.layout.head, payload_size);
    extend_runs(datagram);
    used_ += datagram.size();
    return true;
}

void Outbox::extend_runs(Bytes datagram) {
    if (run_open_ && runs_.back().tos == tos_) {
        Run& run = runs_.back();
        const std::size_t grown = run.data.size() + datagram.size();
        if (datagram.size() <= run.stride && grown <= std::min(Run::max_bytes, Run::max_packets * run.stride)) {
            run.data = {run.data.data(), grown};
            run_open_ = datagram.size() == run.stride;
            return;
        }
    }
    runs_.push_back({datagram, datagram.size(), tos_, channel_->handle});
    run_open_ = true;
}

void Outbox::flush() {
    if (parcels_.empty()) return;
    DataKey* key = channel_->sending.key;
    if (!path_) {
        channel_->sending.traffic.count(Drop::no_route, parcels_.size());
    } else if (key == nullptr || !key->sealing.seal(parcels_)) {
        channel_->sending.traffic.count(Drop::no_key, parcels_.size());
    } else {
        transmit(*path_);
    }
    if (key != nullptr && control_ != nullptr && channel_->should_replace(*key, key->sealing.worn())) {
        channel_->notify(*control_, {.kind = Notice::Kind::key_worn, .key_id = key->id}, now_);
    }
    parcels_.clear();
    runs_.clear();
    run_open_ = false;
    flushed_ += std::exchange(used_, 0);
    inner_bytes_ = 0;
}

void Outbox::transmit(const Path& path) {
    Channel::Sending& sending = channel_->sending;
    sending.last_packet = now_;
    sending.rate.note(sending.traffic.bytes_out, now_);
    // Before sending, or the answer could come to another worker first and leave this standing.
    if (inner_bytes_ != 0) {
        sending.last_traffic = now_;
        if (channel_->unanswered_since.load(std::memory_order_relaxed) == never) {
            channel_->unanswered_since.store(now_, std::memory_order_relaxed);
        }
    }

    const SendResult result = transmitter_.send(path, runs_);
    if (result.path_mtu != 0) channel_->whereabouts.learn_mtu(result.path_mtu, now_);
    // The transmitter does not say which it dropped, so the bytes are shared out evenly.
    const std::size_t taken = parcels_.size() - std::min(result.dropped, parcels_.size());
    const auto share = [&](std::size_t bytes) { return result.dropped == 0 ? bytes : bytes * taken / parcels_.size(); };
    sending.traffic.packets_out += taken;
    sending.traffic.bytes_out += share(used_ - prefix_size_ * parcels_.size());
    sending.traffic.inner_bytes_out += share(inner_bytes_);
    sending.traffic.count(Drop::send_failed, parcels_.size() - taken);
}

}  // namespace vpn
