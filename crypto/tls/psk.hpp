#pragma once

#include <openssl/types.h>

#include "crypto/tls/settings.hpp"

namespace vpn::crypto {

/// Makes a context speak only TLS 1.3 with this external PSK and (EC)DHE. `psk` must outlive it.
/// A session must still check, once its handshake ends, that the PSK was used. Private to this layer.
void use_psk(SSL_CTX* context, TlsRole role, const KeyBlock& psk);

}  // namespace vpn::crypto
