#pragma once

#include "crypto/stages/stage.hpp"

/// What the stages are built from.
namespace vpn::crypto {

/// A StageKind's `make`.
template <typename Kind>
std::unique_ptr<Stage> new_stage(const Suite& suite, KeySlot keys, Direction direction) {
    return std::make_unique<Kind>(suite, keys, direction);
}

inline void store_id(std::uint8_t* at, std::size_t id_size, std::uint64_t id) {
    if (id_size == 4) {
        store32(at, static_cast<std::uint32_t>(id));
    } else {
        store64(at, id);
    }
}

inline std::uint64_t load_id(const std::uint8_t* at, std::size_t id_size) {
    return id_size == 4 ? load32(at) : load64(at);
}

/// The HMAC that leads a body and covers the rest of it. With `auth none` it is empty and passes everything.
class LeadingHmac {
public:
    LeadingHmac(const Suite& suite, Bytes key);

    [[nodiscard]] std::size_t size() const { return hmac_ ? hmac_->size() : 0; }
    void sign(MutableBytes body) {
        if (hmac_) hmac_->sign({body.subspan(size())}, body);
    }
    /// The body must be at least size() long.
    [[nodiscard]] bool verify(Bytes body) {
        return !hmac_ || hmac_->verify({body.subspan(size())}, body.first(size()));
    }

private:
    std::optional<Hmac> hmac_;
};

inline constexpr std::size_t aead_tag_size = 16;
inline constexpr std::size_t aead_nonce_size = 12;

/// The arguments of one AEAD operation, in place.
struct AeadMessage {
    std::array<std::uint8_t, aead_nonce_size> nonce;
    Bytes additional;
    MutableBytes text;
    MutableBytes tag;
};

/// An OpenSSL cipher, keyed once, that works in place and never pads.
/// With a valid key these calls cannot fail; if one does they throw, as going on could send plaintext.
class EvpCipher {
public:
    EvpCipher(const Cipher& cipher, Bytes key, Direction direction);

    void restart(const std::uint8_t* iv);
    void apply(MutableBytes data);

    // For AEAD ciphers.
    void seal(const AeadMessage& message);
    [[nodiscard]] bool open(const AeadMessage& message);

private:
    void run(const AeadMessage& message);

    std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> context_;
};

}  // namespace vpn::crypto
