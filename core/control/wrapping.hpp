#pragma once

#include <memory>
#include <optional>

#include "core/config/keys.hpp"
#include "core/control/packet.hpp"
#include "core/data/replay_window.hpp"
#include "crypto/digest.hpp"

namespace vpn {

/// Numbers a wrapped packet, apart from the message in it.
struct ReplayId {
    std::uint32_t counter = 0;
    std::uint32_t time = 0;

    /// A tls-crypt-v2 client that counts from here offers to send its key twice, so the server need keep no state.
    static constexpr std::uint32_t resend_offer = 0x0f000000;
    [[nodiscard]] bool offers_resend() const { return (counter & 0xff000000) == resend_offer; }
};

struct Unwrapped {
    ControlPacket packet;
    std::optional<ReplayId> id;  ///< none if there is no wrapping
};

/// One way to protect control packets. It keeps no state, so sessions can share it.
///   none:       head, body
///   tls-auth:   head, tag, replay id, body. The tag covers the replay id first.
///   tls-crypt:  head, replay id, tag, encrypted body. The tag covers the plaintext, and is the cipher's counter block.
class Wrapping {
public:
    static std::shared_ptr<Wrapping> plain() { return std::make_shared<Wrapping>(); }
    static std::shared_ptr<Wrapping> tls_auth(const crypto::KeyBlock& key, KeyDirection direction,
                                              std::string_view digest);
    static std::shared_ptr<Wrapping> tls_crypt(const crypto::KeyBlock& key, bool as_server);
    static std::shared_ptr<Wrapping> configured(const WrapKeys& keys, std::string_view digest);

    Buffer wrap(const ControlPacket& packet, ReplayId id);
    /// Nothing unless the packet is authentic and well formed. Any wrapped client key must have been cut off.
    std::optional<Unwrapped> unwrap(Bytes wire);
    /// The bytes it adds to head and body.
    [[nodiscard]] std::size_t overhead() const;
    /// What dynamic tls-crypt mixes into its key, so that it is no weaker than this wrapping.
    [[nodiscard]] const crypto::KeyBlock& key() const { return key_; }

private:
    struct Direction {
        crypto::Hmac hmac;
        std::optional<crypto::AesCtr> cipher;
    };

    static std::shared_ptr<Wrapping> keyed(const crypto::KeyBlock& key, KeyDirection direction,
                                           const crypto::Digest& digest, bool encrypts);

    crypto::KeyBlock key_;
    std::optional<Direction> out_;
    std::optional<Direction> in_;
};

/// The key of dynamic tls-crypt, from what TLS exported and the key of the session's own wrapping.
crypto::KeyBlock dynamic_wrapping_key(crypto::KeyBlock exported, const crypto::KeyBlock& original);

/// A wrapping in use by one session: it numbers what goes out, and accepts what comes in once.
class WrappedStream {
public:
    /// `last_sent` is the id before the first to use.
    WrappedStream(std::shared_ptr<Wrapping> wrapping, ReplayId last_sent)
        : wrapping_{std::move(wrapping)}, last_sent_{last_sent} {}

    Buffer wrap(const ControlPacket& packet);
    std::optional<ControlPacket> unwrap(Bytes wire);

    [[nodiscard]] const Wrapping& wrapping() const { return *wrapping_; }
    [[nodiscard]] std::uint32_t time() const { return last_sent_.time; }
    [[nodiscard]] std::uint32_t peer_time() const { return received_.time(); }

private:
    std::shared_ptr<Wrapping> wrapping_;
    ReplayId last_sent_;
    ReplayWindow received_;
};

}  // namespace vpn
