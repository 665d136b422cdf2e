#pragma once

#include <initializer_list>
#include <string_view>

#include "crypto/secret.hpp"

/// Key derivation. Each function fills the whole of `out`.
namespace vpn::crypto {

/// The TLS 1.0 PRF (RFC 2246 section 5) over the concatenated seed.
void tls1_prf(Bytes secret, std::string_view label, std::initializer_list<Bytes> seed, MutableBytes out);

/// HKDF with SHA-256 (RFC 5869), and its second step alone.
void hkdf(Bytes secret, Bytes salt, Bytes info, MutableBytes out);
void hkdf_expand(Bytes secret, Bytes info, MutableBytes out);

/// The two independent keys that the forward-secret --secret mode makes of one key file.
GuardedKey derive_psk_wrap_key(const KeyBlock& static_key);  ///< for tls-crypt
GuardedKey derive_psk(const KeyBlock& static_key);           ///< for TlsSettings::psk

}  // namespace vpn::crypto
