#include "core/control/wrapping.hpp"

#include <algorithm>

#include "crypto/digest.hpp"

namespace vpn {
namespace {

constexpr std::size_t replay_id_size = 8;

Buffer serialize_replay_id(ReplayId id) {
    Buffer bytes;
    Writer{bytes}.u32(id.counter).u32(id.time);
    return bytes;
}

std::optional<Unwrapped> parse_unwrapped(Bytes head_bytes, Bytes replay, Bytes body) {
    const auto head = ControlHead::peek(head_bytes);
    auto packet = head ? ControlPacket::parse(*head, body) : std::nullopt;
    if (!packet) return std::nullopt;
    Unwrapped result{std::move(*packet)};
    if (!replay.empty()) result.id = ReplayId{load32(replay.data()), load32(replay.data() + 4)};
    return result;
}

crypto::Hmac slot_hmac(const crypto::KeyBlock& key, int slot, const crypto::Digest& digest) {
    return {digest, key.slot(slot).hmac.first(digest.size())};
}

/// A wrapping's tag or replay id can parse as the fields of a plain reset, but not with values that a peer gives
/// them.
bool is_misread_reset(const ControlPacket& packet) {
    const auto is_later = [](MessageId id) { return id > last_reset_id; };
    return packet.head.is_hard_reset() && (std::any_of(packet.acks.begin(), packet.acks.end(), is_later) ||
                                           (is_later(packet.id) && !packet.payload.empty()));
}

/// head, body
class PlainWrapping final : public Wrapping {
public:
    Buffer wrap(const ControlPacket& packet, ReplayId /*id*/) override {
        Buffer wire = packet.head.serialize();
        Writer{wire}.bytes(packet.serialize_body());
        return wire;
    }
    std::optional<Unwrapped> unwrap(Bytes wire) override {
        Reader reader{wire};
        const Bytes head = reader.take(ControlHead::size);
        auto unwrapped = parse_unwrapped(head, {}, reader.take_rest());
        if (unwrapped && is_misread_reset(unwrapped->packet)) return std::nullopt;
        return unwrapped;
    }
    [[nodiscard]] std::size_t overhead() const override { return 0; }
    [[nodiscard]] crypto::KeyBlock key() const override { return {}; }
};

/// head, HMAC, replay id, body. The HMAC covers them in another order.
class AuthWrapping final : public Wrapping {
public:
    AuthWrapping(const crypto::KeyBlock& key, KeyDirection direction, const crypto::Digest& digest)
        : key_{key},
          signer_{slot_hmac(key, send_slot(direction), digest)},
          verifier_{slot_hmac(key, receive_slot(direction), digest)} {}

    Buffer wrap(const ControlPacket& packet, ReplayId id) override {
        Buffer wire = packet.head.serialize();
        const Buffer replay = serialize_replay_id(id);
        const Buffer body = packet.serialize_body();
        Buffer tag(signer_.size());
        signer_.sign({replay, wire, body}, tag);
        Writer{wire}.bytes(tag).bytes(replay).bytes(body);
        return wire;
    }
    std::optional<Unwrapped> unwrap(Bytes wire) override {
        Reader reader{wire};
        const Bytes head = reader.take(ControlHead::size);
        const Bytes tag = reader.take(verifier_.size());
        const Bytes replay = reader.take(replay_id_size);
        const Bytes body = reader.take_rest();
        if (!reader.ok() || !verifier_.verify({replay, head, body}, tag)) return std::nullopt;
        return parse_unwrapped(head, replay, body);
    }
    [[nodiscard]] std::size_t overhead() const override { return signer_.size() + replay_id_size; }
    [[nodiscard]] crypto::KeyBlock key() const override { return key_; }

private:
    crypto::KeyBlock key_;
    crypto::Hmac signer_;
    crypto::Hmac verifier_;
};

/// head, replay id, tag, encrypted body. The tag covers the plaintext and is also the cipher's counter block.
class CryptWrapping final : public Wrapping {
public:
    CryptWrapping(const crypto::KeyBlock& key, bool as_server)
        : key_{key}, out_{key, as_server ? 0 : 1}, in_{key, as_server ? 1 : 0} {}

    Buffer wrap(const ControlPacket& packet, ReplayId id) override {
        Buffer wire = packet.head.serialize();
        Writer{wire}.bytes(serialize_replay_id(id));
        Buffer body = packet.serialize_body();
        std::array<std::uint8_t, tag_size> tag{};
        out_.hmac.sign({wire, body}, tag);
        out_.cipher.apply(tag, body);
        Writer{wire}.bytes(tag).bytes(body);
        return wire;
    }
    std::optional<Unwrapped> unwrap(Bytes wire) override {
        Reader reader{wire};
        const Bytes head = reader.take(ControlHead::size);
        const Bytes replay = reader.take(replay_id_size);
        const Bytes tag = reader.take(tag_size);
        Buffer body = to_buffer(reader.take_rest());
        if (body.empty()) return std::nullopt;
        in_.cipher.apply(tag, body);
        if (!in_.hmac.verify({head, replay, body}, tag)) return std::nullopt;
        return parse_unwrapped(head, replay, body);
    }
    [[nodiscard]] std::size_t overhead() const override { return replay_id_size + tag_size; }
    [[nodiscard]] crypto::KeyBlock key() const override { return key_; }

private:
    static constexpr std::size_t tag_size = 32;

    struct Direction {
        Direction(const crypto::KeyBlock& key, int slot)
            : cipher{key.slot(slot).cipher}, hmac{slot_hmac(key, slot, crypto::Digest::sha256())} {}
        crypto::AesCtr cipher;
        crypto::Hmac hmac;
    };

    crypto::KeyBlock key_;
    Direction out_;
    Direction in_;
};

}  // namespace

std::shared_ptr<Wrapping> Wrapping::plain() {
    return std::make_shared<PlainWrapping>();
}

std::shared_ptr<Wrapping> Wrapping::tls_auth(const crypto::KeyBlock& key, KeyDirection direction,
                                             std::string_view digest) {
    const auto found = crypto::Digest::find(digest);
    if (!found) throw ConfigError{"tls-auth", "it needs a digest", "set `auth` to one, such as SHA256"};
    return std::make_shared<AuthWrapping>(key, direction, *found);
}

std::shared_ptr<Wrapping> Wrapping::tls_crypt(const crypto::KeyBlock& key, bool as_server) {
    return std::make_shared<CryptWrapping>(key, as_server);
}

std::shared_ptr<Wrapping> Wrapping::configured(const WrapKeys& keys, std::string_view digest) {
    switch (keys.kind) {
        case WrapKeys::Kind::tls_auth: return tls_auth(*keys.key, keys.direction, digest);
        case WrapKeys::Kind::tls_crypt: return tls_crypt(*keys.key, keys.direction == KeyDirection::normal);
        case WrapKeys::Kind::none: break;
    }
    return plain();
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
