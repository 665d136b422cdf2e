#pragma once

#include <doctest/doctest.h>
#include <openssl/ssl.h>

#include <functional>

#include "crypto/pki/pem.hpp"
#include "crypto/tls/session.hpp"
#include "tests/unit/support/test_pki.hpp"

namespace vpn::test {

/// Two sessions that have said all they have to say to each other.
struct TlsPair {
    crypto::TlsSession client;
    crypto::TlsSession server;

    TlsPair(std::shared_ptr<const crypto::TlsContext> client_context,
            std::shared_ptr<const crypto::TlsContext> server_context);
    [[nodiscard]] bool established() const;
};

/// A client and a server that accept each other until a test changes something.
struct TlsFixture {
    TestPki pki;
    crypto::Credential alice = pki.client();
    crypto::Credential gateway = pki.server("gateway");
    crypto::TlsSettings client = pki.settings(crypto::TlsRole::client, alice);
    crypto::TlsSettings server = pki.settings(crypto::TlsRole::server, gateway);

    [[nodiscard]] TlsPair connect() const;
    /// Why that end refuses the other. Checks that it does, and that the other end hears of it.
    [[nodiscard]] doctest::String client_refusal() const;
    [[nodiscard]] doctest::String server_refusal() const;

    /// The certificate after `edit`, signed again by the CA.
    [[nodiscard]] crypto::Credential edited(const crypto::Credential& credential,
                                            const std::function<void(X509*)>& edit,
                                            const EVP_MD* digest = EVP_sha256()) const;
};

void present(crypto::TlsSettings& settings, const crypto::Credential& credential);
crypto::Certificate certificate_of(const crypto::Credential& credential);
crypto::Key key_of(const crypto::Credential& credential);
crypto::CertificateInfo info_of(const crypto::Credential& credential);
/// What `write` puts in a memory BIO.
std::string written_by(const std::function<int(BIO*)>& write);
/// A null value removes the extension.
void set_extension(X509* certificate, int id, const char* value);

/// OpenSSL with its own defaults, as the other end of one of our sessions.
class StockTlsPeer {
public:
    /// It is a server if it has a credential.
    explicit StockTlsPeer(const crypto::Credential* credential, const std::function<void(SSL_CTX*)>& configure = {});

    void exchange_with(crypto::TlsSession& session);
    [[nodiscard]] SSL* ssl() const { return ssl_.get(); }

private:
    crypto::Owned<SSL, SSL_free> ssl_;
};

}  // namespace vpn::test
