#include "core/control/wrapping.hpp"

#include <algorithm>

namespace vpn {
namespace {

constexpr std::size_t replay_id_size = 8;

/// A wrapping's tag or replay id can parse as the fields of a plain reset, but not with values that a peer gives
/// them.
bool is_misread_reset(const ControlPacket& packet) {
    const auto is_later = [](MessageId id) { return id > last_reset_id; };
    return packet.head.is_hard_reset() &&
           (std::ranges::any_of(packet.acks, is_later) || (is_later(packet.id) && !packet.payload.empty()));
}

}  // namespace

std::shared_ptr<Wrapping> Wrapping::keyed(const crypto::KeyBlock& key, KeyDirection direction,
                                          const crypto::Digest& digest, bool encrypts) {
    const auto with = [&](const crypto::KeySlot& slot) {
        return Direction{{digest, slot.hmac.first(digest.size())},
                         encrypts ? std::optional{crypto::AesCtr{slot.cipher}} : std::nullopt};
    };
    auto wrapping = std::make_shared<Wrapping>();
    wrapping->key_ = key;
    wrapping->out_ = with(key.slot(send_slot(direction)));
    wrapping->in_ = with(key.slot(receive_slot(direction)));
    return wrapping;
}

std::shared_ptr<Wrapping> Wrapping::tls_auth(const crypto::KeyBlock& key, KeyDirection direction,
                                             std::string_view digest) {
    const auto found = crypto::Digest::find(digest);
    if (!found) throw ConfigError{"tls-auth", "it needs a digest", "set `auth` to one, such as SHA256"};
    return keyed(key, direction, *found, false);
}

std::shared_ptr<Wrapping> Wrapping::tls_crypt(const crypto::KeyBlock& key, bool as_server) {
    return keyed(key, as_server ? KeyDirection::normal : KeyDirection::inverse, crypto::Digest::sha256(), true);
}

std::shared_ptr<Wrapping> Wrapping::configured(const WrapKeys& keys, std::string_view digest) {
    switch (keys.kind) {
        case WrapKeys::Kind::tls_auth: return tls_auth(*keys.key, keys.direction, digest);
        case WrapKeys::Kind::tls_crypt: return tls_crypt(*keys.key, keys.direction == KeyDirection::normal);
        case WrapKeys::Kind::none: break;
    }
    return plain();
}

std::size_t Wrapping::overhead() const {
    return out_ ? replay_id_size + out_->hmac.size() : 0;
}

Buffer Wrapping::wrap(const ControlPacket& packet, ReplayId id) {
    Buffer wire = packet.head.serialize();
    Buffer body = packet.serialize_body();
    if (out_) {
        Buffer replay;
        Writer{replay}.u32(id.counter).u32(id.time);
        Buffer tag(out_->hmac.size());
        if (out_->cipher) {
            out_->hmac.sign({wire, replay, body}, tag);
            out_->cipher->apply(tag, body);
            Writer{wire}.bytes(replay).bytes(tag);
        } else {
            out_->hmac.sign({replay, wire, body}, tag);
            Writer{wire}.bytes(tag).bytes(replay);
        }
    }
    Writer{wire}.bytes(body);
    return wire;
}

std::optional<Unwrapped> Wrapping::unwrap(Bytes wire) {
    Reader reader{wire};
    const Bytes front = reader.take(ControlHead::size);
    const Bytes added = reader.take(overhead());
    Buffer body = to_buffer(reader.take_rest());
    const auto head = ControlHead::peek(front);
    if (!reader.ok() || !head) return std::nullopt;

    Bytes replay;
    if (in_ && in_->cipher) {
        replay = added.first(replay_id_size);
        const Bytes tag = added.last(in_->hmac.size());
        in_->cipher->apply(tag, body);
        if (!in_->hmac.verify({front, replay, body}, tag)) return std::nullopt;
    } else if (in_) {
        replay = added.last(replay_id_size);
        if (!in_->hmac.verify({replay, front, body}, added.first(in_->hmac.size()))) return std::nullopt;
    }
    auto packet = ControlPacket::parse(*head, body);
    if (!packet || (!in_ && is_misread_reset(*packet))) return std::nullopt;
    if (!in_) return Unwrapped{std::move(*packet)};
    return Unwrapped{std::move(*packet), ReplayId{load32(replay.data()), load32(replay.data() + 4)}};
}

crypto::KeyBlock dynamic_wrapping_key(crypto::KeyBlock exported, const crypto::KeyBlock& original) {
    for (std::size_t i = 0; i < exported.bytes.size(); ++i) exported.bytes[i] ^= original.bytes[i];
    return exported;
}

Buffer WrappedStream::wrap(const ControlPacket& packet) {
    if (++last_sent_.counter == 0) last_sent_ = {1, last_sent_.time + 1};
    return wrapping_->wrap(packet, last_sent_);
}

std::optional<ControlPacket> WrappedStream::unwrap(Bytes wire) {
    auto unwrapped = wrapping_->unwrap(wire);
    if (!unwrapped) return std::nullopt;
    if (unwrapped->id && !received_.accept(unwrapped->id->counter, unwrapped->id->time)) return std::nullopt;
    return std::move(unwrapped->packet);
}

}  // namespace vpn
