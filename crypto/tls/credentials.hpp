#pragma once

#include "crypto/pki/x509.hpp"
#include "crypto/tls/settings.hpp"

namespace vpn::crypto {

/// What a context was given. Private to this layer.
struct LoadedCredentials {
    std::vector<CertificateInfo> own_chain;  ///< our certificate, if we have one, then those sent with it
    std::vector<CertificateInfo> authorities;
    std::vector<Certificate> authority_certificates;
};

/// Loads the trusted CAs, then our certificate, and its key last. Throws ConfigError or PassphraseError.
LoadedCredentials load_credentials(SSL_CTX* context, const TlsSettings& settings);

}  // namespace vpn::crypto
