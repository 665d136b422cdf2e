#pragma once

#include <openssl/types.h>

#include "crypto/tls/settings.hpp"

/// Which versions, ciphers and groups a context offers. Each throws ConfigError. Private to this layer.
namespace vpn::crypto {

/// Call before loading certificates, since the profile decides which are too weak.
void choose_versions_and_ciphers(SSL_CTX* context, const TlsSettings& settings);
/// By default, a hybrid post-quantum group comes first where OpenSSL has one; elsewhere openssl.cnf decides.
void choose_groups(SSL_CTX* context, const TlsOption& groups);
void use_dh_parameters(SSL_CTX* context, const InputFile& file);

}  // namespace vpn::crypto
