#pragma once

#include <openssl/ssl.h>

#include "crypto/pki/x509.hpp"
#include "crypto/tls/context.hpp"
#include "crypto/tls/settings.hpp"
#include "crypto/tls/verifier.hpp"

namespace vpn::crypto {

// Which versions, ciphers and groups a context offers. Each throws ConfigError. Private to this layer.

/// Call before loading certificates, since the profile decides which are too weak.
void choose_versions_and_ciphers(SSL_CTX* context, const TlsSettings& settings);
/// By default, a hybrid post-quantum group comes first where OpenSSL has one; elsewhere openssl.cnf decides.
void choose_groups(SSL_CTX* context, const TlsOption& groups);
void use_dh_parameters(SSL_CTX* context, const InputFile& file);

/// What a context was given. Private to this layer.
struct LoadedCredentials {
    std::vector<CertificateInfo> own_chain;  ///< our certificate, if we have one, then those sent with it
    std::vector<CertificateInfo> authorities;
    std::vector<Certificate> authority_certificates;
    bool key_is_external = false;
    std::vector<std::string> warnings;
};

/// Loads the trusted CAs, then our certificate, and its key last. Throws ConfigError or PassphraseError.
LoadedCredentials load_credentials(SSL_CTX* context, const TlsSettings& settings);

/// Makes a context speak only TLS 1.3 with this external PSK and (EC)DHE. `psk` must outlive it.
/// A session must still check, once its handshake ends, that the PSK was used. Private to this layer.
void use_psk(SSL_CTX* context, TlsRole role, const KeyBlock& psk);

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
