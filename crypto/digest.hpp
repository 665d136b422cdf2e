#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/bytes.hpp"
#include "crypto/secret.hpp"

struct evp_cipher_ctx_st;
struct evp_mac_ctx_st;

namespace vpn::crypto {

/// A hash function that HMAC can use. "none" is not one.
class Digest {
public:
    static constexpr std::size_t max_size = 64;

    /// By any of OpenSSL's names for it, in any letter case.
    static std::optional<Digest> find(std::string_view name);
    static Digest sha256();
    /// Sorted by name.
    static std::vector<Digest> all();

    /// As OpenVPN spells it: "SHA1", "SHA256".
    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] std::size_t size() const { return size_; }

    friend bool operator==(const Digest&, const Digest&) = default;

private:
    Digest(std::string name, std::size_t size) : name_{std::move(name)}, size_{size} {}

    std::string name_;
    std::size_t size_;
};

/// Keyed once, used for many messages, by one thread at a time.
class Hmac {
public:
    /// Uses the whole of `key`. OpenVPN's keys are `slot.hmac.first(digest.size())`.
    Hmac(const Digest& digest, Bytes key);

    [[nodiscard]] std::size_t size() const { return size_; }
    /// Writes the tag of the concatenated parts to the first size() bytes of `tag`.
    void sign(std::initializer_list<Bytes> parts, MutableBytes tag);
    /// In constant time. A tag of the wrong size is wrong.
    [[nodiscard]] bool verify(std::initializer_list<Bytes> parts, Bytes tag);

private:
    std::unique_ptr<evp_mac_ctx_st, void (*)(evp_mac_ctx_st*)> context_;
    std::size_t size_;
    std::optional<SecretBuffer> key_;  ///< only where OpenSSL needs it for each message
};

/// AES-256 in counter mode, as tls-crypt uses it. Keyed once, used by one thread at a time.
class AesCtr {
public:
    static constexpr std::size_t key_size = 32;
    static constexpr std::size_t counter_size = 16;

    /// Uses the first key_size bytes of `key`.
    explicit AesCtr(Bytes key);

    /// Encrypts or decrypts in place, starting from the first counter_size bytes of `counter`.
    void apply(Bytes counter, MutableBytes data);

private:
    std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> context_;
};

}  // namespace vpn::crypto
