#include "tests/unit/crypto/tls/fixture.hpp"

#include <openssl/x509v3.h>

namespace vpn::test {
namespace {

using namespace crypto;

constexpr int enough_flights = 6;

doctest::String refusal_between(const TlsSession& refusing, const TlsSession& refused, const std::string& peer) {
    CHECK(refusing.state() == TlsSession::State::failed);
    // Only its own verdict on the peer begins so.
    const std::string& text = refusing.failure().text;
    const auto begins = [&](const std::string& rest) { return text.starts_with("the " + peer + rest); };
    CHECK((begins("'s certificate ") || begins("'s CA certificate ") || begins(" sent no certificate")));
    CHECK_FALSE(refusing.failure().revoked);
    CHECK(refusing.peer().chain.empty());
    CHECK(refused.state() == TlsSession::State::failed);
    return refusing.failure().text.c_str();
}

}  // namespace

TlsPair::TlsPair(std::shared_ptr<const TlsContext> client_context, std::shared_ptr<const TlsContext> server_context)
    : client{std::move(client_context)}, server{std::move(server_context)} {
    for (int flight = 0; flight < enough_flights; ++flight) {
        server.feed(client.take_output());
        client.feed(server.take_output());
        CHECK_FALSE(client.read());
    }
}

bool TlsPair::established() const {
    return client.state() == TlsSession::State::established && server.state() == TlsSession::State::established;
}

TlsPair TlsFixture::connect() const {
    return {std::make_shared<TlsContext>(client), std::make_shared<TlsContext>(server)};
}

doctest::String TlsFixture::client_refusal() const {
    const TlsPair pair = connect();
    return refusal_between(pair.client, pair.server, "server");
}

doctest::String TlsFixture::server_refusal() const {
    const TlsPair pair = connect();
    return refusal_between(pair.server, pair.client, "client");
}

Credential TlsFixture::edited(const Credential& credential, const std::function<void(X509*)>& edit,
                              const EVP_MD* digest) const {
    const Certificate certificate = certificate_of(credential);
    edit(certificate.get());
    REQUIRE(X509_sign(certificate.get(), key_of(pki.ca_credential()).get(), digest) > 0);
    return {written_by([&](BIO* bio) { return PEM_write_bio_X509(bio, certificate.get()); }), credential.key};
}

void present(TlsSettings& settings, const Credential& credential) {
    settings.cert = input_file(credential.certificate, "own.crt");
    settings.key = input_file(credential.key, "own.key");
}

Certificate certificate_of(const Credential& credential) {
    return std::move(read_certificates(input_file(credential.certificate)).front());
}

Key key_of(const Credential& credential) {
    return read_private_key(input_file(credential.key), std::nullopt);
}

CertificateInfo info_of(const Credential& credential) {
    return describe(certificate_of(credential).get());
}

std::string written_by(const std::function<int(BIO*)>& write) {
    const Bio bio{BIO_new(BIO_s_mem())};
    REQUIRE(write(bio.get()) == 1);
    return std::string{written_text(bio)};
}

void set_extension(X509* certificate, int id, const char* value) {
    X509_EXTENSION_free(X509_delete_ext(certificate, X509_get_ext_by_NID(certificate, id, -1)));
    if (value == nullptr) return;
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension{X509V3_EXT_nconf_nid(nullptr, nullptr, id, value)};
    REQUIRE(X509_add_ext(certificate, extension.get(), -1) == 1);
}

StockTlsPeer::StockTlsPeer(const Credential* credential, const std::function<void(SSL_CTX*)>& configure) {
    const Owned<SSL_CTX, SSL_CTX_free> context{SSL_CTX_new(TLS_method())};
    if (credential != nullptr) {
        REQUIRE(SSL_CTX_use_cert_and_key(context.get(), certificate_of(*credential).get(), key_of(*credential).get(),
                                         nullptr, 1) == 1);
    }
    if (configure) configure(context.get());
    ssl_.reset(SSL_new(context.get()));
    SSL_set_bio(ssl(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    credential != nullptr ? SSL_set_accept_state(ssl()) : SSL_set_connect_state(ssl());
}

void StockTlsPeer::exchange_with(TlsSession& session) {
    for (int flight = 0; flight < enough_flights; ++flight) {
        const Buffer ours = session.take_output();
        BIO_write(SSL_get_rbio(ssl()), ours.data(), static_cast<int>(ours.size()));
        SSL_do_handshake(ssl());
        Buffer theirs(BIO_ctrl_pending(SSL_get_wbio(ssl())));
        BIO_read(SSL_get_wbio(ssl()), theirs.data(), static_cast<int>(theirs.size()));
        session.feed(theirs);
    }
}

}  // namespace vpn::test
