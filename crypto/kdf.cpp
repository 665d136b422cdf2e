#include "crypto/kdf.hpp"

#include <openssl/core_names.h>
#include <openssl/kdf.h>
#include <openssl/params.h>

#include "crypto/openssl.hpp"
#include "crypto/providers.hpp"

namespace vpn::crypto {
namespace {

// These are part of the wire protocol: a change needs a new version number.
constexpr std::string_view psk_wrap_key_label = "vpn secret v1 tls-crypt";
constexpr std::string_view psk_label = "vpn secret v1 tls-psk";

// OpenSSL's parameters point to mutable memory even where it only reads them.
OSSL_PARAM kdf_bytes(const char* name, Bytes value) {
    static const std::uint8_t nothing = 0;
    const std::uint8_t* data = value.empty() ? &nothing : value.data();
    return OSSL_PARAM_construct_octet_string(name, const_cast<std::uint8_t*>(data), value.size());
}

OSSL_PARAM kdf_text(const char* name, const char* value) {
    return OSSL_PARAM_construct_utf8_string(name, const_cast<char*>(value), 0);
}

void run_kdf(const char* name, std::vector<OSSL_PARAM> parameters, MutableBytes out) {
    load_providers();
    parameters.push_back(OSSL_PARAM_construct_end());
    const Owned<EVP_KDF, EVP_KDF_free> kdf{ensured(EVP_KDF_fetch(nullptr, name, nullptr))};
    const Owned<EVP_KDF_CTX, EVP_KDF_CTX_free> context{ensured(EVP_KDF_CTX_new(kdf.get()))};
    ensure(EVP_KDF_derive(context.get(), out.data(), out.size(), parameters.data()) == 1);
}

GuardedKey derive_from_static_key(const KeyBlock& static_key, std::string_view label) {
    KeyBlock derived;
    hkdf(static_key.bytes, {}, bytes_of(label), derived.bytes);
    return guard(derived);
}

}  // namespace

void tls1_prf(Bytes secret, std::string_view label, std::initializer_list<Bytes> seed, MutableBytes out) {
    std::vector parameters{kdf_text(OSSL_KDF_PARAM_DIGEST, "MD5-SHA1"), kdf_bytes(OSSL_KDF_PARAM_SECRET, secret),
                           kdf_bytes(OSSL_KDF_PARAM_SEED, bytes_of(label))};
    for (const Bytes part : seed) parameters.push_back(kdf_bytes(OSSL_KDF_PARAM_SEED, part));
    run_kdf(OSSL_KDF_NAME_TLS1_PRF, std::move(parameters), out);
}

void hkdf(Bytes secret, Bytes salt, Bytes info, MutableBytes out) {
    run_kdf(OSSL_KDF_NAME_HKDF,
            {kdf_text(OSSL_KDF_PARAM_DIGEST, "SHA256"), kdf_bytes(OSSL_KDF_PARAM_KEY, secret),
             kdf_bytes(OSSL_KDF_PARAM_SALT, salt), kdf_bytes(OSSL_KDF_PARAM_INFO, info)},
            out);
}

void hkdf_expand(Bytes secret, Bytes info, MutableBytes out) {
    run_kdf(OSSL_KDF_NAME_HKDF,
            {kdf_text(OSSL_KDF_PARAM_DIGEST, "SHA256"), kdf_text(OSSL_KDF_PARAM_MODE, "EXPAND_ONLY"),
             kdf_bytes(OSSL_KDF_PARAM_KEY, secret), kdf_bytes(OSSL_KDF_PARAM_INFO, info)},
            out);
}

GuardedKey derive_psk_wrap_key(const KeyBlock& static_key) {
    return derive_from_static_key(static_key, psk_wrap_key_label);
}

GuardedKey derive_psk(const KeyBlock& static_key) {
    return derive_from_static_key(static_key, psk_label);
}

}  // namespace vpn::crypto
