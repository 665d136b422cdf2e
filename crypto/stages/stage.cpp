#include "crypto/stages/stage.hpp"

#include <openssl/err.h>
#include <openssl/evp.h>

#include <algorithm>

#include "core/base/text.hpp"
#include "crypto/openssl.hpp"
#include "crypto/providers.hpp"

namespace vpn::crypto {
namespace {

std::optional<CipherMode> cipher_mode_of(const EVP_CIPHER* cipher) {
    if (EVP_CIPHER_is_a(cipher, "ChaCha20-Poly1305") == 1) return CipherMode::chacha20_poly1305;
    const int mode = EVP_CIPHER_get_mode(cipher);
    if (mode == EVP_CIPH_GCM_MODE) return CipherMode::gcm;
    // Ciphertext stealing and the stitched TLS ciphers call themselves CBC too, but pad differently.
    if ((EVP_CIPHER_get_flags(cipher) & (EVP_CIPH_FLAG_AEAD_CIPHER | EVP_CIPH_FLAG_CTS)) != 0) return std::nullopt;
    if (mode == EVP_CIPH_CBC_MODE) return CipherMode::cbc;
    if (mode == EVP_CIPH_CFB_MODE || mode == EVP_CIPH_OFB_MODE) return CipherMode::feedback;
    return std::nullopt;
}

std::optional<Cipher> describe_cipher(const EVP_CIPHER* cipher) {
    const auto mode = cipher_mode_of(cipher);
    const int key_size = EVP_CIPHER_get_key_length(cipher);
    const int iv_size = EVP_CIPHER_get_iv_length(cipher);
    // The key must fit its field of a key slot, and a feedback cipher's IV must hold a packet id.
    if (!mode || key_size < 1 || key_size > 64 || iv_size < 8 || iv_size > EVP_MAX_IV_LENGTH) return std::nullopt;
    return Cipher{to_upper(EVP_CIPHER_get0_name(cipher)), *mode, static_cast<std::size_t>(key_size),
                  static_cast<std::size_t>(iv_size)};
}

}  // namespace

std::optional<Cipher> Cipher::find(std::string_view name) {
    if (equal_ignoring_case(name, "none")) return Cipher{};
    // OpenSSL would stop reading at either, and so find a cipher by part of the name.
    if (name.find('\0') != std::string_view::npos || name.find(':') != std::string_view::npos) return std::nullopt;
    load_providers();
    const Owned<EVP_CIPHER, EVP_CIPHER_free> cipher{EVP_CIPHER_fetch(nullptr, std::string{name}.c_str(), nullptr)};
    ERR_clear_error();
    return cipher ? describe_cipher(cipher.get()) : std::nullopt;
}

std::vector<Cipher> Cipher::all() {
    load_providers();
    std::vector<Cipher> ciphers;
    const auto collect = [](EVP_CIPHER* cipher, void* list) {
        if (auto usable = describe_cipher(cipher)) static_cast<std::vector<Cipher>*>(list)->push_back(*usable);
    };
    EVP_CIPHER_do_all_provided(nullptr, collect, &ciphers);
    std::sort(ciphers.begin(), ciphers.end(), [](const Cipher& a, const Cipher& b) {
        return a.is_aead() != b.is_aead() ? a.is_aead() : a.name < b.name;
    });
    const auto same_name = [](const Cipher& a, const Cipher& b) { return a.name == b.name; };
    ciphers.erase(std::unique(ciphers.begin(), ciphers.end(), same_name), ciphers.end());
    return ciphers;
}

// Each is defined in the file of its name.
extern const StageKind ipsec_mb_stage;
extern const StageKind openssl_aead_stage;
extern const StageKind cbc_stage;
extern const StageKind stream_stage;

std::vector<const StageKind*> stage_kinds(const Cipher& cipher) {
    std::vector<const StageKind*> kinds{
#ifdef VPN_HAVE_IPSEC_MB
        &ipsec_mb_stage,
#endif
        &openssl_aead_stage,
        &cbc_stage,
        &stream_stage,
    };
    std::erase_if(kinds, [&](const StageKind* kind) { return !kind->runs(cipher); });
    return kinds;
}

Layout layout_of(const Suite& suite) {
    return stage_kinds(suite.cipher).front()->layout(suite);
}

std::unique_ptr<Stage> make_stage(const Suite& suite, KeySlot keys, Direction direction) {
    return stage_kinds(suite.cipher).front()->make(suite, keys, direction);
}

std::string_view library_for(const Cipher& cipher) {
    return stage_kinds(cipher).front()->library;
}

std::string implementation_of(const Cipher& cipher) {
    const StageKind& kind = *stage_kinds(cipher).front();
    std::string text{kind.library};
    if (kind.instructions != nullptr) text.append(" with ").append(kind.instructions());
    return text;
}

}  // namespace vpn::crypto
