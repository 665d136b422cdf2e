#include <openssl/err.h>
#include <openssl/pkcs12.h>
#include <openssl/ssl.h>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "crypto/encoding.hpp"
#include "tests/unit/crypto/tls/fixture.hpp"

namespace vpn::test {
namespace {

using namespace crypto;
using doctest::Contains;

/// "none" if the settings load, else what is the matter with their passphrase.
std::string passphrase_problem(const TlsSettings& settings) {
    try {
        const TlsContext context{settings};
        return "none";
    } catch (const PassphraseError& error) {
        return error.was_given() ? "wrong" : "needed";
    }
}

void check_needs_passphrase(TlsFixture& fixture) {
    CHECK(passphrase_problem(fixture.client) == "needed");
    for (const SecretText& wrong : {SecretText{"wrong"}, SecretText{}, SecretText(5000, 'x')}) {
        fixture.client.passphrase = wrong;
        CHECK(passphrase_problem(fixture.client) == "wrong");
    }
    fixture.client.passphrase = "sesame";
    CHECK(fixture.connect().established());
}

std::string pkcs12_of(const Credential& own, const Credential& ca, const char* passphrase, int key_cipher = 0,
                      int certificate_cipher = 0) {
    const Certificate authority = certificate_of(ca);
    STACK_OF(X509)* authorities = sk_X509_new_null();
    sk_X509_push(authorities, authority.get());
    const Owned<PKCS12, PKCS12_free> archive{PKCS12_create(passphrase, "own", key_of(own).get(),
                                                           certificate_of(own).get(), authorities, key_cipher,
                                                           certificate_cipher, 0, 0, 0)};
    sk_X509_free(authorities);
    return written_by([&](BIO* bio) { return i2d_PKCS12_bio(bio, archive.get()); });
}

InputFile resaved(std::string_view pem, const std::string& line_end) {
    std::string text = "\xef\xbb\xbf";
    for (const std::string_view line : split(pem, '\n')) text += std::string{line} + line_end;
    return input_file(text.substr(0, text.size() - line_end.size()));
}

Credential with_rsa_key(const TlsFixture& fixture, const Credential& credential, std::size_t bits) {
    const Key key{EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", bits)};
    const auto write_key = [&](BIO* bio) {
        return PEM_write_bio_PrivateKey(bio, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
    };
    return {fixture.edited(credential, [&](X509* certificate) { X509_set_pubkey(certificate, key.get()); }).certificate,
            SecretText{written_by(write_key)}};
}

/// Some hardened builds of OpenSSL leave these suites out.
bool library_has_dhe() {
    const Owned<SSL_CTX, SSL_CTX_free> context{SSL_CTX_new(TLS_method())};
    const bool has = SSL_CTX_set_cipher_list(context.get(), "kDHE") == 1;
    ERR_clear_error();
    return has;
}

}  // namespace

TEST_CASE_FIXTURE(TlsFixture, "PEM is read however it was saved, amid text and other objects") {
    const std::string everything = alice.certificate + "Bag Attributes: \xff\n" + pki.crl({}) + std::string{alice.key};
    for (const std::string line_end : {"\r\n", "\r", "\r\r\n", "  \n\t "}) {
        client.ca = resaved("Certificate:\n    Data: text\n" + pki.ca(), line_end);
        client.cert = client.key = resaved(everything, line_end);
        client.revocations.lists = {resaved(everything, line_end)};
        CHECK(connect().established());
    }
}

TEST_CASE_FIXTURE(TlsFixture, "an encrypted key tells a missing passphrase from a wrong one") {
    for (const auto write : {PEM_write_bio_PrivateKey, PEM_write_bio_PrivateKey_traditional}) {
        const std::string key = written_by([&](BIO* bio) {
            return write(bio, key_of(alice).get(), EVP_des_ede3_cbc(), bytes_of("sesame").data(), 6, nullptr, nullptr);
        });
        client.key = resaved(key, "\r\n");
        client.passphrase.reset();
        check_needs_passphrase(*this);
    }
    client.passphrase.reset();
    client.revocations.lists = {input_file("junk")};
    CHECK_THROWS_WITH(TlsContext{client}, Contains("holds no CRL"));
}

TEST_CASE_FIXTURE(TlsFixture, "PKCS#12 gives certificate, key and CA") {
    client = {.role = TlsRole::client};
    SUBCASE("with an empty passphrase, in binary and in base64") {
        const std::string archive = pkcs12_of(alice, pki.ca_credential(), "");
        for (const std::string& content : {archive, to_base64(bytes_of(archive)) + "\r\n"}) {
            client.pkcs12 = input_file(content);
            CHECK(connect().established());
        }
        client.ca = input_file(TestPki{"Other CA"}.ca());  // Then its own CA is not trusted.
        CHECK(client_refusal() == Contains("is not trusted"));
    }
    SUBCASE("with today's encryption") {
        client.pkcs12 = input_file(pkcs12_of(alice, pki.ca_credential(), "sesame"));
        check_needs_passphrase(*this);
    }
    SUBCASE("with RC2 and 3DES") {
        client.pkcs12 = input_file(pkcs12_of(alice, pki.ca_credential(), "sesame",
                                             NID_pbe_WithSHA1And3_Key_TripleDES_CBC, NID_pbe_WithSHA1And40BitRC2_CBC));
        check_needs_passphrase(*this);
    }
}

TEST_CASE_FIXTURE(TlsFixture, "a CA in a capath counts only under the hash of its name") {
    const std::string hash = fmt::format("{:08x}", X509_subject_name_hash(certificate_of(pki.ca_credential()).get()));
    server.ca = input_file(TestPki{"Other CA"}.ca());
    server.capath = {input_file(pki.ca(), "cas/00000000.0")};
    CHECK(server_refusal() == Contains("is not trusted"));
    server.capath = {input_file(pki.ca(), "cas/" + hash + ".0")};
    CHECK(connect().established());
}

TEST_CASE_FIXTURE(TlsFixture, "the CRL of another CA replaces none of ours, whatever that CA is called") {
    server.revocations = pki.revocations({alice});
    TlsContext context{server};
    for (const TestPki& other : {TestPki{"Other CA"}, TestPki{"Test CA"}}) {
        server.revocations = other.revocations({});
        context.set_revocations(server.revocations, std::time(nullptr));
        CHECK(context.is_revoked({{info_of(alice)}}));
        CHECK(context.warnings(std::time(nullptr)).at(0).c_str() == Contains("last good list stays in force"));
        TlsContext reloaded{server};
        CHECK_THROWS_AS(reloaded.inherit_revocations(context, std::time(nullptr)), Error);
        CHECK(reloaded.warnings(std::time(nullptr)).at(0).c_str() == Contains("from none of the CAs"));
    }
    context.set_revocations(pki.revocations({alice}), std::time(nullptr));
    CHECK(context.warnings(std::time(nullptr)).empty());
}

TEST_CASE_FIXTURE(TlsFixture, "the CRL of another CA with our CA's name revokes none of our serial numbers") {
    server.revocations = pki.revocations({});
    TlsContext context{server};
    for (const Revocations& lists : {TestPki{"Test CA"}.revocations({alice}), pki.revocations({})}) {
        context.set_revocations(lists, std::time(nullptr));
        CHECK_FALSE(context.is_revoked({{info_of(alice)}}));
    }
}

TEST_CASE_FIXTURE(TlsFixture, "an older CRL does not replace a newer one, unless that is dated ahead") {
    const Authority authority{input_file(pki.ca()), input_file(pki.ca_credential().key)};
    const UnixTime now = std::time(nullptr);
    const auto list = [&](const Credential& revoked, UnixTime issued) {
        return Revocations{{input_file(authority.sign_crl({{info_of(revoked).serial, now}}, issued, now + 9999))}};
    };
    server.revocations = list(alice, now - 10);
    TlsContext context{server};
    server.revocations = list(gateway, now - 20);
    context.set_revocations(server.revocations, std::time(nullptr));
    CHECK(context.is_revoked({{info_of(alice)}}));
    CHECK(context.is_revoked({{info_of(gateway)}}));
    TlsContext reloaded{server};
    reloaded.inherit_revocations(context, std::time(nullptr));
    CHECK(reloaded.is_revoked({{info_of(alice)}}));

    context.set_revocations(list(gateway, now + 5000), std::time(nullptr));
    CHECK_FALSE(context.is_revoked({{info_of(alice)}}));
    context.set_revocations(list(alice, now - 5), std::time(nullptr));
    CHECK(context.is_revoked({{info_of(alice)}}));
}

TEST_CASE_FIXTURE(TlsFixture,
                  "the CRL of an intermediate CA that only peers have is taken, and kept against a stranger's") {
    const Credential middle = pki.issue("Middle", TestPki::Purpose::authority);
    const Authority authority{input_file(middle.certificate), input_file(middle.key)};
    const CertificateInfo dates = info_of(alice);
    const Credential carol = authority.issue({"carol", TestPki::Purpose::client, dates.not_before, dates.not_after});
    present(client, carol);
    client.extra_certs = input_file(middle.certificate);
    server.revocations = pki.revocations({alice});
    const auto context = std::make_shared<TlsContext>(server);
    REQUIRE(TlsPair{std::make_shared<TlsContext>(client), context}.established());

    server.revocations = {{input_file(
        authority.sign_crl({{info_of(carol).serial, dates.not_before}}, dates.not_before, dates.not_after))}};
    TlsContext reloaded{server};
    reloaded.inherit_revocations(*context, std::time(nullptr));
    context->set_revocations(server.revocations, std::time(nullptr));
    for (TlsContext* each : {context.get(), &reloaded}) {
        for (const char* name : {"Other CA", "Middle"})
            each->set_revocations(TestPki{name}.revocations({}), std::time(nullptr));
        CHECK(each->is_revoked({{info_of(carol)}}));
        CHECK(each->is_revoked({{info_of(alice)}}));
    }
}

TEST_CASE_FIXTURE(TlsFixture, "a reload to another CA leaves the old one's CRL behind") {
    server.revocations = pki.revocations({alice});
    const TlsContext before{server};
    const TestPki other{"Other CA"};
    TlsSettings settings = other.settings(TlsRole::server, other.server());
    settings.revocations = other.revocations({});
    TlsContext after{settings};
    after.inherit_revocations(before, std::time(nullptr));
    CHECK(after.warnings(std::time(nullptr)).empty());
}

TEST_CASE_FIXTURE(TlsFixture, "contexts that have been replaced follow the newest one's CRL") {
    server.revocations = pki.revocations({alice});
    TlsContext first{server};
    TlsContext second{server};
    second.take_over_from(first);
    server.revocations = {};
    TlsContext third{server};
    third.take_over_from(second);
    CHECK_FALSE(first.is_revoked({{info_of(alice)}}));
    third.set_revocations(pki.revocations({alice}), std::time(nullptr));
    CHECK(first.is_revoked({{info_of(alice)}}));
}

TEST_CASE_FIXTURE(TlsFixture, "a CRL may be DER, or one of several in a file") {
    const Crl crl = std::move(read_crls(input_file(pki.crl({alice}))).front());
    server.revocations.lists = {input_file(written_by([&](BIO* bio) { return i2d_X509_CRL_bio(bio, crl.get()); }))};
    CHECK(server_refusal() == Contains("is revoked"));
    server.revocations.lists = {input_file(TestPki{"Other CA"}.crl({}) + pki.crl({alice}))};
    CHECK(server_refusal() == Contains("is revoked"));
}

TEST_CASE_FIXTURE(TlsFixture, "tls-cipher takes IANA's names and OpenSSL's") {
    client.max_version = TlsVersion::v1_2;
    for (const char* list : {"TLS-ECDHE-ECDSA-WITH-AES-128-GCM-SHA256", "TLS-NO-SUCH:ECDHE-ECDSA-AES128-GCM-SHA256",
                             "ECDHE+AESGCM:!TLS-ECDHE-ECDSA-WITH-AES-256-GCM-SHA384"}) {
        client.ciphers.value = list;
        CHECK(connect().client.description().c_str() == Contains("ECDHE-ECDSA-AES128-GCM-SHA256"));
    }
}

TEST_CASE_FIXTURE(TlsFixture, "an old peer gets RSA with DHE" * doctest::skip(!library_has_dhe())) {
    present(server, with_rsa_key(*this, gateway, 1024));
    present(client, with_rsa_key(*this, alice, 2048));
    client.max_version = TlsVersion::v1_2;
    client.ciphers.value = "TLS-DHE-RSA-WITH-AES-256-CBC-SHA:@SECLEVEL=0";
    const bool negotiates_dh_groups = OpenSSL_version_num() >= 0x40000000;
    CHECK(connect().established() == negotiates_dh_groups);

    const Owned<EVP_PKEY_CTX, EVP_PKEY_CTX_free> generator{EVP_PKEY_CTX_new_from_name(nullptr, "DH", nullptr)};
    EVP_PKEY* parameters = nullptr;
    REQUIRE((EVP_PKEY_paramgen_init(generator.get()) == 1 &&
             EVP_PKEY_CTX_set_group_name(generator.get(), "ffdhe2048") == 1 &&
             EVP_PKEY_paramgen(generator.get(), &parameters) == 1));
    const Key owner{parameters};
    server.dh = input_file(written_by([&](BIO* bio) { return PEM_write_bio_Parameters(bio, parameters); }));
    const TlsPair pair = connect();
    INFO(pair.server.failure().text, "; ", pair.client.failure().text);
    CHECK(pair.server.description().starts_with("TLSv1.2, DHE-RSA-AES256-SHA"));
}

TEST_CASE_FIXTURE(TlsFixture, "an old peer gets TLS 1.0, or a short RSA key, only on request") {
    present(server, with_rsa_key(*this, gateway, 1024));
    client.ciphers.value = "TLS-ECDHE-RSA-WITH-AES-256-CBC-SHA:@SECLEVEL=0";
    client.min_version = client.max_version = TlsVersion::v1_0;
    server.profile = CertificateProfile::insecure;
    CHECK_FALSE(connect().established());
    server.min_version = TlsVersion::v1_0;
    CHECK(connect().established());

    server.profile = CertificateProfile::preferred;
    CHECK_THROWS_WITH(TlsContext{server}, Contains("key too small"));
}

TEST_CASE_FIXTURE(TlsFixture, "Suite B takes P-256 certificates and no RSA") {
    client.profile = server.profile = CertificateProfile::suiteb;
    client.max_version = TlsVersion::v1_2;
    CHECK(connect().established());
    server.profile = CertificateProfile::legacy;
    present(server, with_rsa_key(*this, gateway, 1024));
    CHECK_FALSE(connect().established());
}

TEST_CASE_FIXTURE(TlsFixture, "bad settings name their file or line, and the fix") {
    const auto refuses = [&](const char* message, const std::function<void(TlsSettings&)>& spoil) {
        TlsSettings settings = server;
        spoil(settings);
        CHECK_THROWS_WITH_AS(TlsContext{settings}, Contains(message), ConfigError);
    };
    const std::string der = written_by([&](BIO* bio) { return i2d_X509_bio(bio, certificate_of(alice).get()); });
    refuses("test.conf:1: 'ca.crt' holds no certificate; it needs", [](auto& s) { s.ca->content = "<html>"; });
    refuses("'ca.crt' is damaged at certificate 2", [](auto& s) { s.ca->content += s.ca->content.substr(0, 99); });
    refuses("openssl x509 -inform der", [&](auto& s) { s.cert->content = der; });
    refuses("'own.key' does not match the certificate 'CN=gateway'", [&](auto& s) { s.key->content = alice.key; });
    refuses("'own.key' holds no private key", [](auto& s) { s.key->content = s.cert->content; });
    refuses("private key that is damaged", [](auto& s) { s.key->content.erase(40, 8); });
    refuses("add 'key FILE'", [](auto& s) { s.key.reset(); });
    refuses("add 'cert FILE'", [](auto& s) { s.cert.reset(); });
    refuses("needs a certificate", [](auto& s) { s.cert = s.key = std::nullopt; });
    refuses("to go with", [](auto& s) { s = {.ca = s.ca, .extra_certs = s.ca}; });
    refuses("no way to verify the client", [](auto& s) { s.ca.reset(); });
    refuses("no way to verify the server", [](auto& s) { s = {}; });
    refuses("not a PKCS#12 file", [](auto& s) { s.pkcs12 = s.cert; });
    refuses("use 'dh none'", [](auto& s) { s.dh = s.cert; });
    refuses("a:2: 'TLS-NONE' is not a usable list", [](auto& s) { s.ciphers = {"a:2", "TLS-NONE"}; });
    refuses("TLS 1.3 ciphers", [](auto& s) { s.ciphersuites.value = "AES"; });
    refuses("list of groups", [](auto& s) { s.groups.value = "X25518"; });
    refuses("is no key usage", [](auto& s) { s.remote_cert_eku.value = "Web Server"; });
    refuses("lower than tls-version-min", [](auto& s) { s.max_version = TlsVersion::v1_1; });
}

TEST_CASE_FIXTURE(TlsFixture, "warnings start thirty days before anything expires") {
    constexpr UnixTime day = seconds_per_day;
    server.revocations.lists = {input_file(pki.crl({}, 100))};
    const TlsContext context{server};
    const std::vector<Expiry> expiries = context.expiries();
    REQUIRE(expiries.size() == 3);
    CHECK(expiries[0].what == "CRL of 'CN=Test CA'");
    CHECK(expiries[1].when == info_of(gateway).not_after);

    CHECK(context.warnings(expiries[0].when - 31 * day).empty());
    CHECK(context.warnings(expiries[0].when - 29 * day).size() == 1);
    const std::vector<std::string> late = context.warnings(expiries[1].when - day);
    REQUIRE(late.size() == 2);
    CHECK(late[0].c_str() == Contains("CRL of 'CN=Test CA' expired on"));
    CHECK(late[1].c_str() == Contains("certificate 'CN=gateway' expires on"));
    CHECK(context.warnings(0).at(0).c_str() == Contains("is not valid until"));
    CHECK(context.warnings(0).back().c_str() == Contains("CRL of 'CN=Test CA' is not valid until"));
    CHECK(format_date(1738314000) == "2025-01-31 09:00:00 UTC");
}

}  // namespace vpn::test
