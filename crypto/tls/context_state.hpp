#pragma once

#include <openssl/ssl.h>

#include "crypto/tls/context.hpp"
#include "crypto/tls/credentials.hpp"
#include "crypto/tls/verifier.hpp"

namespace vpn::crypto {

/// What a context shares with its sessions. Private to this layer.
/// Each session's SSL has as its "app data" the PeerVerdict that verification fills in.
struct TlsContext::State {
    TlsRole role;
    GuardedKey psk;
    Verifier verifier;
    LoadedCredentials credentials;
    std::shared_ptr<RevocationSet> revoked = std::make_shared<RevocationSet>();
    Owned<SSL_CTX, SSL_CTX_free> ssl;

    void use_certificates(const TlsSettings& settings);
    static int verify_peer(X509_STORE_CTX* store, void* state) noexcept;
};

}  // namespace vpn::crypto
