#include "core/control/mismatch.hpp"

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/control/wrapping.hpp"
#include "crypto/digest.hpp"

namespace vpn {
namespace {

constexpr std::array<std::string_view, 6> usual_digests{"SHA1", "SHA256", "SHA512", "SHA384", "SHA224", "MD5"};

struct Signature {
    std::string_view digest;
    int slot;
};

std::string direction_advice(int peer_slot) {
    return fmt::format(
        "the peer signs with half {} of the key; give key-direction 0 at one end and 1 at the other, "
        "or none at both",
        peer_slot);
}

/// How a classic static-key packet was signed, if it was with this key.
std::optional<Signature> find_static_signature(Bytes packet, const crypto::KeyBlock& key) {
    for (const std::string_view name : usual_digests) {
        const auto digest = crypto::Digest::find(name);
        if (!digest || packet.size() <= digest->size()) continue;
        for (const int slot : {0, 1}) {
            crypto::Hmac hmac{*digest, key.slot(slot).hmac.first(digest->size())};
            if (hmac.verify({packet.subspan(hmac.size())}, packet.first(hmac.size()))) return Signature{name, slot};
        }
    }
    return std::nullopt;
}

bool is_unprotected_static_packet(Bytes packet) {
    constexpr std::size_t id_size = 8;
    return packet.size() > id_size && (is_ping(packet.subspan(id_size)) || is_occ(packet.subspan(id_size)));
}

std::optional<Signature> find_tls_auth_signature(Bytes packet, const crypto::KeyBlock& key) {
    for (const std::string_view digest : usual_digests) {
        if (!crypto::Digest::find(digest)) continue;
        for (const KeyDirection ours : {KeyDirection::normal, KeyDirection::inverse}) {
            if (Wrapping::tls_auth(key, ours, digest)->unwrap(packet)) return Signature{digest, receive_slot(ours)};
        }
    }
    return std::nullopt;
}

bool opens_as_tls_crypt(Bytes packet, const crypto::KeyBlock& key) {
    return Wrapping::tls_crypt(key, true)->unwrap(packet) || Wrapping::tls_crypt(key, false)->unwrap(packet);
}

std::optional<std::string> explain_with_shared_key(Bytes packet, const Config& config, const WrapKeys& wrapping) {
    if (wrapping.kind == WrapKeys::Kind::none) return std::nullopt;
    const bool ours_is_auth = wrapping.kind == WrapKeys::Kind::tls_auth;
    if (const auto signature = find_tls_auth_signature(packet, *wrapping.key)) {
        if (!ours_is_auth) return "the peer uses this key with tls-auth and we with tls-crypt; use one at both ends";
        if (signature->digest == config.data.digest) return direction_advice(signature->slot);
        return fmt::format("the peer's tls-auth digest is {} and ours is {}; give both ends the same `auth`",
                           signature->digest, config.data.digest);
    }
    if (!opens_as_tls_crypt(packet, *wrapping.key)) return std::nullopt;
    return ours_is_auth ? "the peer uses this key with tls-crypt and we with tls-auth; use one at both ends"
                        : "the peer has the same role as we do; one end must be the server and the other the client";
}

std::string explain_foreign_reset(const ControlHead& head, Bytes packet, const Config& config,
                                  const WrapKeys& wrapping) {
    if (config.mode == Mode::psk) {
        return "the peer has a different --secret key, or uses certificates; copy the same key file to both ends";
    }
    if (head.carries_client_key()) {
        return wrapping.v2_server_key ? "the peer's tls-crypt-v2 key was made with a different server key; make it anew"
                                      : "the peer uses tls-crypt-v2 and we do not; add the server's key";
    }
    if (wrapping.kind == WrapKeys::Kind::none && wrapping.v2_server_key) {
        return "the peer does not use tls-crypt-v2; give it a client key";
    }
    if (wrapping.kind == WrapKeys::Kind::none) {
        return "the peer uses tls-auth or tls-crypt and we use neither; add the same line and key here";
    }
    const std::string_view ours = wrapping.kind == WrapKeys::Kind::tls_auth ? "tls-auth" : "tls-crypt";
    if (Wrapping::plain()->unwrap(packet)) {
        return fmt::format("the peer does not use {}; give it the same line and key", ours);
    }
    return fmt::format("the peer has a different {} key; copy the same file to both ends", ours);
}

}  // namespace

std::optional<std::string> explain_control_packet(Bytes packet, const Config& config, const Keys& keys,
                                                  const WrapKeys& wrapping) {
    if (keys.static_key) {
        if (const auto signature = find_static_signature(packet, *keys.static_key)) {
            return fmt::format(
                "the peer uses this key in OpenVPN's classic mode; add its --cipher here, such as "
                "--cipher AES-256-CBC, and --auth {}",
                signature->digest);
        }
        if (is_unprotected_static_packet(packet)) {
            return "the peer uses OpenVPN's classic mode with no protection; to match it add --cipher none --auth none";
        }
    }
    const auto head = ControlHead::peek(packet);
    if (!head || !head->is_hard_reset()) return std::nullopt;
    if (auto explanation = explain_with_shared_key(packet, config, wrapping)) return explanation;
    return explain_foreign_reset(*head, packet, config, wrapping);
}

std::string explain_static_packet(Bytes packet, const Config& config, const Keys& keys) {
    if (opens_as_tls_crypt(packet, *keys.wrappings.front().key)) {
        return fmt::format(
            "the peer uses this key in the forward-secret mode; remove --cipher here, or add "
            "--cipher {} there",
            config.data.cipher);
    }
    if (is_unprotected_static_packet(packet))
        return "the peer runs with --cipher none --auth none; make both ends alike";
    const auto signature = find_static_signature(packet, *keys.static_key);
    if (!signature)
        return "the peer has a different --secret key or cipher; give both ends the same key file and --cipher";
    if (signature->digest != config.data.digest) {
        return fmt::format("the peer signs with {0}; add --auth {0}", signature->digest);
    }
    if (signature->slot != receive_slot(config.data.secret_direction)) return direction_advice(signature->slot);
    return fmt::format("the key is right but the peer's cipher is not {}; give both ends the same --cipher",
                       config.data.cipher);
}

void log_traffic_fault(const Notice& notice, std::string_view who) {
    using log::Level;
    switch (notice.kind) {
        case Notice::Kind::undecryptable:
            return log::limited(Level::warning,
                                "{}: a data packet from {} does not authenticate; if all do, check that both ends have "
                                "the same `auth` and cipher",
                                who, notice.path.remote);
        case Notice::Kind::framing_mismatch:
            return log::limited(Level::warning, "{}: {}", who, framing_mismatch_advice);
        case Notice::Kind::spoofed_source:
            if (notice.bytes.size() != 4 && notice.bytes.size() != 16) return;
            return log::limited(Level::warning,
                                "{}: dropped a packet from {}, which is not its address; if that network lies behind "
                                "it, add an iroute",
                                who, IpAddress::from_bytes(notice.bytes));
        case Notice::Kind::denied:
            return log::limited(Level::detail, "{}: dropped a packet for {}, which no `allow` lets through", who,
                                IpAddress::from_bytes(notice.bytes));
        case Notice::Kind::routing_loop:
            return log::limited(Level::warning,
                                "routing loop: packets for {} are routed into the tunnel itself; route that address "
                                "outside it",
                                notice.path.remote);
        default: return;
    }
}

}  // namespace vpn
