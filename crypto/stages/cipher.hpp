#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace vpn::crypto {

enum class CipherMode : std::uint8_t {
    none,
    cbc,
    feedback,  ///< CFB or OFB, which only TLS mode may use
    gcm,
    chacha20_poly1305,
};

/// A cipher that the data channel can use.
struct Cipher {
    std::string name = "none";  ///< as OpenVPN spells it, such as "AES-256-GCM"
    CipherMode mode = CipherMode::none;
    std::size_t key_size = 0;
    std::size_t iv_size = 0;

    /// Looks a name up in any letter case; "none" is a cipher too. Blowfish needs OpenSSL's legacy provider loaded.
    static std::optional<Cipher> find(std::string_view name);
    /// Every cipher on offer but "none": the AEAD ones first, then by name.
    static std::vector<Cipher> all();

    [[nodiscard]] bool is_aead() const { return mode == CipherMode::gcm || mode == CipherMode::chacha20_poly1305; }
    [[nodiscard]] bool suits_static_key() const { return mode == CipherMode::none || mode == CipherMode::cbc; }
    /// 3DES, Blowfish and their kin, whose 64-bit blocks collide after some gigabytes.
    [[nodiscard]] bool has_small_blocks() const { return mode != CipherMode::none && !is_aead() && iv_size < 16; }
};

/// The library that runs this cipher on this machine: "OpenSSL" or "Intel IPsec-MB".
std::string_view library_for(const Cipher& cipher);
/// The same with the instructions that it uses, where they are known: "Intel IPsec-MB with AVX2".
std::string implementation_of(const Cipher& cipher);

}  // namespace vpn::crypto
