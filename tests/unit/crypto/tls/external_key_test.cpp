#include <openssl/pem.h>
#include <openssl/rsa.h>

#include <ctime>

#include "crypto/tls/signature_job.hpp"
#include "tests/unit/crypto/tls/fixture.hpp"

namespace vpn::test {
namespace {

using crypto::TlsSession;
using crypto::TlsVersion;

struct HeldKey : TlsFixture {
    /// Gives that end a new certificate, and returns the key, which it does not get.
    std::string hold_key_of(crypto::TlsSettings& end, const std::string& kind) {
        static const crypto::Key rsa{EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", std::size_t{2048})};
        const crypto::Key other{EVP_PKEY_Q_keygen(nullptr, nullptr, kind == "ED25519" ? "ED25519" : "EC", "P-384")};
        EVP_PKEY* key = kind == "RSA" ? rsa.get() : other.get();
        present(end, edited(&end == &client ? alice : gateway, [&](X509* made) { X509_set_pubkey(made, key); }));
        end.key.reset();
        end.external_key = crypto::ExternalKey{"holder"};
        return written_by(
            [&](BIO* out) { return PEM_write_bio_PrivateKey(out, key, nullptr, nullptr, 0, nullptr, nullptr); });
    }

    static void answer(TlsPair& pair, TlsSession& asker, KeyReply reply) {
        asker.signature_job()->reply = std::move(reply);
        REQUIRE(asker.resume());
        for (int flight = 0; flight < 3; ++flight) {
            pair.server.feed(pair.client.take_output());
            pair.client.feed(pair.server.take_output());
        }
    }
};

}  // namespace

TEST_CASE_FIXTURE(HeldKey, "a handshake waits for a key that is held elsewhere, at either end and in any version") {
    for (const TlsVersion version : {TlsVersion::v1_0, TlsVersion::v1_2, TlsVersion::v1_3}) {
        for (const std::string kind : {"EC", "RSA"}) {
            for (const bool raw : {false, kind == "RSA"}) {
                CAPTURE(version);
                CAPTURE(kind);
                CAPTURE(raw);
                client.min_version = server.min_version = client.max_version = version;
                client.profile = server.profile = crypto::CertificateProfile::insecure;
                const std::string client_key = hold_key_of(client, kind);
                const std::string server_key = hold_key_of(server, kind);
                TlsPair pair = connect();
                for (TlsSession* end : {&pair.server, &pair.client}) {
                    REQUIRE(end->signature_job());
                    CHECK_FALSE(end->resume());
                    const SignatureRequest request = end->signature_job()->request;
                    answer(pair, *end, sign_as_holder(end == &pair.client ? client_key : server_key, request, raw));
                }
                CHECK(pair.established());
            }
        }
    }
}

TEST_CASE_FIXTURE(HeldKey, "a signature that is wrong or refused fails the handshake, and says which") {
    hold_key_of(client, "EC");
    TlsPair wrong = connect();
    answer(wrong, wrong.client, sign_as_holder(alice.key, wrong.client.signature_job()->request));
    CHECK(wrong.client.failure().text.find("does not match our certificate") != std::string::npos);
    CHECK(wrong.server.state() == TlsSession::State::failed);

    TlsPair refused = connect();
    answer(refused, refused.client, {.text = "the card is out"});
    CHECK(refused.client.failure().text == "cannot sign the handshake: the card is out");
}

TEST_CASE_FIXTURE(HeldKey, "a handshake that waits can be flooded or dropped, and its job goes with it") {
    hold_key_of(server, "EC");
    std::optional<TlsPair> pair = connect();
    const std::weak_ptr job = pair->server.signature_job();
    pair->server.feed(Buffer(TlsSession::max_backlog));
    CHECK(pair->server.signature_job());
    pair->server.feed(Buffer(1));
    CHECK(pair->server.state() == TlsSession::State::failed);
    CHECK_FALSE(pair->server.signature_job());
    CHECK_FALSE(job.expired());
    pair.reset();
    CHECK(job.expired());
}

TEST_CASE_FIXTURE(HeldKey, "an RSA holder without PSS is held to TLS 1.2, with a warning, or refused") {
    const std::string key = hold_key_of(client, "RSA");
    client.external_key->can_do_pss = false;
    CHECK(crypto::TlsContext{client}.warnings(std::time(nullptr)).at(0).find("only TLS 1.2") != std::string::npos);
    TlsPair pair = connect();
    const SignatureRequest request = pair.client.signature_job()->request;
    CHECK(request.scheme == SignatureRequest::Scheme::rsa_pkcs1);
    CHECK(request.hash == "SHA256");
    answer(pair, pair.client, sign_as_holder(key, request));
    CHECK(pair.established());

    client.min_version = TlsVersion::v1_3;
    CHECK_THROWS_WITH(crypto::TlsContext{client}, doctest::Contains("add `pss` or `nopadding`"));
    hold_key_of(server, "RSA");
    server.external_key->can_do_pss = false;
    CHECK_THROWS_WITH(crypto::TlsContext{server}, doctest::Contains("add `pss` or `nopadding`"));
}

TEST_CASE_FIXTURE(HeldKey, "only RSA and EC keys can be held elsewhere") {
    hold_key_of(client, "ED25519");
    CHECK_THROWS_WITH(crypto::TlsContext{client}, doctest::Contains("use an RSA or EC key"));
}

}  // namespace vpn::test
