#include "tests/unit/crypto/tls/fixture.hpp"

namespace vpn::test {
namespace {

using namespace crypto;
using doctest::Contains;

std::function<void(X509*)> with_subject(const std::vector<std::pair<std::string, std::string>>& fields) {
    return [fields](X509* certificate) {
        const Owned<X509_NAME, X509_NAME_free> name{X509_NAME_new()};
        for (const auto& [field, value] : fields) {
            REQUIRE(X509_NAME_add_entry_by_txt(name.get(), field.c_str(), V_ASN1_UTF8STRING, bytes_of(value).data(),
                                               static_cast<int>(value.size()), -1, 0) == 1);
        }
        X509_set_subject_name(certificate, name.get());
    };
}

std::function<void(X509*)> with_extension(int id, const char* value) {
    return [=](X509* certificate) { set_extension(certificate, id, value); };
}

}  // namespace

TEST_CASE_FIXTURE(TlsFixture, "another CA is refused, whatever it calls itself") {
    for (const std::string name : {"Other CA", "Test CA"}) {
        present(client, TestPki{name}.client("mallory"));
        CHECK(server_refusal() == Contains(("'CN=mallory' is not trusted: it was issued by 'CN=" + name).c_str()));
        const TlsFailure failure = connect().client.failure();
        CHECK(failure.text.starts_with("the server refused our certificate"));
        CHECK_FALSE(failure.revoked);
    }
    present(client, alice);
    present(server, TestPki{"Other CA"}.server());
    CHECK(client_refusal() == Contains("the server's certificate 'CN=server' is not trusted"));
}

TEST_CASE_FIXTURE(TlsFixture, "a certificate out of its dates is refused, with subject and date at both ends") {
    const Credential old = pki.issue("old", TestPki::Purpose::client, -10, -1);
    const std::string date = format_date(info_of(old).not_after);
    present(client, old);
    for (const TlsVersion version : {TlsVersion::v1_2, TlsVersion::v1_3}) {
        client.max_version = version;
        CHECK(server_refusal() == Contains(("the client's certificate 'CN=old' expired on " + date).c_str()));
        CHECK(connect().client.failure().text.c_str() == Contains(("'CN=old' as expired (it runs to " + date).c_str()));
    }
    present(client, pki.issue("early", TestPki::Purpose::client, 1, 10));
    CHECK(server_refusal() == Contains("is not valid until"));
}

TEST_CASE_FIXTURE(TlsFixture, "a client's certificate cannot pose as the server's") {
    present(server, alice);
    CHECK(client_refusal() == Contains("'CN=alice' was not issued for a server"));

    present(server, edited(alice, with_extension(NID_ext_key_usage, nullptr)));
    CHECK(client_refusal() == Contains("remote-cert-tls server"));
    present(server, edited(gateway, with_extension(NID_key_usage, nullptr)));
    CHECK(client_refusal() == Contains("remote-cert-tls server"));
    client.remote_cert_tls.reset();
    CHECK(connect().established());
}

TEST_CASE_FIXTURE(TlsFixture, "ns-cert-type takes Netscape's mark or the modern one, and nothing less") {
    client.remote_cert_tls.reset();
    client.ns_cert_type = TlsRole::server;
    CHECK(connect().established());
    const Credential unmarked = edited(gateway, with_extension(NID_ext_key_usage, nullptr));
    present(server, unmarked);
    CHECK(client_refusal() == Contains("ns-cert-type server"));
    present(server, edited(unmarked, with_extension(NID_netscape_cert_type, "server")));
    CHECK(connect().established());
    client.ns_cert_type = TlsRole::client;
    CHECK(client_refusal() == Contains("ns-cert-type client"));
}

TEST_CASE_FIXTURE(TlsFixture, "remote-cert-ku and remote-cert-eku are enforced") {
    client.remote_cert_ku = {0xa0, 0x80};
    for (const char* usage : {"TLS Web Server Authentication", "serverAuth", "1.3.6.1.5.5.7.3.1"}) {
        client.remote_cert_eku.value = usage;
        CHECK(connect().established());
    }
    client.remote_cert_eku.value = "1.2.3.4";
    CHECK(client_refusal() == Contains("remote-cert-eku"));
    client.remote_cert_ku = {0xa0, 0x88};
    CHECK(client_refusal() == Contains("remote-cert-ku"));
}

TEST_CASE_FIXTURE(TlsFixture, "verify-x509-name compares the subject, the name or its start") {
    present(server,
            edited(gateway, with_subject({{"C", "KG"}, {"O", "Caf\xc3\xa9"}, {"CN", "first"}, {"CN", "gw-1"}})));
    using enum NameCheck::Kind;
    for (const NameCheck& right :
         {NameCheck{subject, "C=KG, O=Caf\xc3\xa9, CN=first, CN=gw-1"}, {name, "gw-1"}, {name_prefix, "gw-"}}) {
        client.verify_name = right;
        CHECK(connect().established());
    }
    for (const NameCheck& wrong :
         {NameCheck{subject, "gw-1"}, {name, "gw-"}, {name, "first"}, {name_prefix, "gw-12"}}) {
        client.verify_name = wrong;
        CHECK(client_refusal() == Contains("verify-x509-name"));
    }
}

TEST_CASE_FIXTURE(TlsFixture, "a subject cannot hide text behind a NUL or forge a line") {
    using namespace std::string_literals;
    for (const std::string& name : {"alice\0.evil"s, "alice\nroot"s, "alice\x1b[2J"s}) {
        present(client, edited(alice, with_subject({{"CN", name}})));
        CHECK(server_refusal() == Contains("control character"));
        const std::string text = connect().server.failure().text;
        CHECK(std::none_of(text.begin(), text.end(), [](unsigned char c) { return c < ' '; }));
    }
    present(client, edited(alice, with_subject({{"O", "a\0b"s}, {"CN", "alice"}})));
    CHECK(server_refusal() == Contains("control character"));
    present(client, edited(alice, with_subject({{"O", "nameless"}})));
    CHECK(server_refusal() == Contains("no common name"));

    present(client, edited(alice, with_subject({{"O", "a\nb"}, {"CN", "alice"}})));
    CHECK(connect().server.peer().chain.at(0).fields.at(0).second == "a\\x0ab");
}

TEST_CASE_FIXTURE(TlsFixture, "a fingerprint vouches alone, or together with the CA") {
    const Credential own = self_sign({"alone", TestPki::Purpose::server, 0, info_of(alice).not_after});
    const std::string fingerprint = format_fingerprint(info_of(own).sha256);
    client.peer_fingerprints = {Reader{parse_digest(fingerprint, 32).value()}.array<32>()};
    CHECK(client_refusal() == Contains(format_fingerprint(info_of(gateway).sha256).c_str()));
    present(server, own);
    CHECK(client_refusal() == Contains("is not trusted"));
    client.ca.reset();
    server.extra_certs = input_file(pki.ca());
    CHECK(connect().client.peer().chain == std::vector{info_of(own)});
    present(server, gateway);
    CHECK(client_refusal() == Contains("peer-fingerprint"));

    CHECK_FALSE(parse_digest(fingerprint.substr(3), 32));
    CHECK_FALSE(parse_digest("zz" + fingerprint.substr(2), 32));
}

TEST_CASE_FIXTURE(TlsFixture, "x509-username-field makes the name, and refuses a certificate that lacks a field") {
    const auto name_by = [&](std::initializer_list<const char*> fields) {
        server.username_fields.clear();
        for (const char* field : fields) server.username_fields.push_back({"here", field});
        return std::string{connect().server.peer().common_name()};
    };
    present(client, edited(alice, [](X509* certificate) {
                with_subject({{"OU", "one"}, {"OU", "two"}, {"UID", "u1"}, {"O", "a\nb"}, {"L", ""}})(certificate);
                set_extension(certificate, NID_subject_alt_name, "email:a@x.org,email:b@x.org,DNS:x.org");
                set_extension(certificate, NID_issuer_alt_name, "DNS:x.org");
                ASN1_INTEGER_set(X509_get_serialNumber(certificate), 0x0a1bff);
            }));
    CHECK(name_by({"ou", "uid", "2.5.4.11"}) == "two_u1_two");
    CHECK(name_by({"serialNumber", "ext:subjectAltName"}) == "0x0A1BFF_b@x.org");
    for (const auto& [field, problem] : {std::pair{"CN", "has no CN, which 'x509-username-field' demands"},
                                         {"L", "has no L"},
                                         {"ext:issuerAltName", "has no e-mail address in ext:issuerAltName"},
                                         {"O", "has a control character in its O"}}) {
        CHECK(name_by({"OU", field}).empty());
        CHECK(server_refusal() == Contains(problem));
    }
    CHECK_THROWS_WITH_AS(name_by({"bogus"}), Contains("here: 'bogus' is no part of a certificate"), ConfigError);
    CHECK_THROWS_WITH_AS(name_by({"ext:keyUsage"}), Contains("use ext:subjectAltName"), ConfigError);
}

TEST_CASE_FIXTURE(TlsFixture, "verify-x509-name goes by x509-username-field") {
    present(server, edited(gateway, with_subject({{"OU", "east"}, {"CN", "gateway"}})));
    client.username_fields = {{"here", "OU"}};
    client.verify_name = {NameCheck::Kind::name, "east"};
    CHECK(connect().established());
    client.verify_name->value = "gateway";
    CHECK(client_refusal() == Contains("does not have the name 'gateway'"));
}

TEST_CASE_FIXTURE(TlsFixture, "x509-track gives only what it names, as text, and of the CAs only with a plus") {
    using Fields = decltype(CertificateInfo::fields);
    present(client, edited(alice, with_extension(NID_subject_alt_name, "DER:30:05:82:03:61:1b:62")));
    server.tracked = {{"", "+CN"}, {"", "2.5.4.3"}, {"", "subjectAltName"}, {"", "OU"}};
    const PeerIdentity peer = connect().server.peer();
    CHECK(peer.chain.at(0).fields == Fields{{"CN", "alice"}, {"2543", "alice"}, {"subjectAltName", "DNS:a\\x1bb"}});
    CHECK(peer.chain.at(1).fields == Fields{{"CN", "Test CA"}});
    server.tracked = {{"here", "+bogus"}};
    CHECK_THROWS_WITH_AS(TlsContext{server}, Contains("'+bogus' is no part of a certificate"), ConfigError);
}

TEST_CASE_FIXTURE(TlsFixture, "verify-hash takes only what that very CA has issued, also after a reload") {
    const Credential middle = pki.issue("Middle", TestPki::Purpose::authority);
    const CertificateInfo dates = info_of(alice);
    client.extra_certs = input_file(middle.certificate);
    present(client, Authority{input_file(middle.certificate), input_file(middle.key)}.issue(
                        {"carol", TestPki::Purpose::client, dates.not_before, dates.not_after}));
    const TlsContext earlier{server};
    const PeerIdentity carol = connect().server.peer();

    server.issuer_hashes = {to_buffer(info_of(pki.ca_credential()).sha256), to_buffer(carol.chain.at(0).sha1)};
    CHECK(server_refusal() == Contains(format_fingerprint(info_of(middle).sha256).c_str()));
    CHECK_FALSE(TlsContext{server}.still_trusts(carol, earlier));
    for (const Buffer& hash : {to_buffer(info_of(middle).sha1), to_buffer(info_of(middle).sha256)}) {
        server.issuer_hashes.back() = hash;
        CHECK(connect().established());
        CHECK(TlsContext{server}.still_trusts(carol, earlier));
    }

    const Credential alone = self_sign({"alone", TestPki::Purpose::client, 0, dates.not_after});
    present(client, alone);
    server.ca = input_file(alone.certificate);
    server.issuer_hashes = {to_buffer(info_of(alone).sha256)};
    CHECK(server_refusal() == Contains("has no CA above it"));
}

TEST_CASE_FIXTURE(TlsFixture, "a client certificate is required, optional or not asked for") {
    client.cert.reset();
    client.key.reset();
    CHECK(server_refusal() == Contains("sent no certificate"));
    CHECK(connect().client.failure().text.c_str() == Contains("demands a client certificate"));

    server.client_certificate = ClientCertificate::optional;
    CHECK(connect().established());
    present(client, TestPki{"Other CA"}.client());
    CHECK(server_refusal() == Contains("is not trusted"));

    server.client_certificate = ClientCertificate::none;
    server.ca.reset();
    const TlsPair pair = connect();
    CHECK(pair.established());
    CHECK(pair.server.peer().chain.empty());
}

TEST_CASE_FIXTURE(TlsFixture, "revoking on a live context refuses that client and no other") {
    const auto context = std::make_shared<TlsContext>(server);
    const auto alices = std::make_shared<TlsContext>(client);
    const PeerIdentity connected = TlsPair{alices, context}.server.peer();
    CHECK_FALSE(context->is_revoked(connected));

    SUBCASE("by CRL") {
        context->set_revocations(pki.revocations({alice}), std::time(nullptr));
    }
    SUBCASE("by a folder of serial numbers") {
        context->set_revocations({.serials = {"README", info_of(alice).serial}}, std::time(nullptr));
    }
    CHECK_THROWS_AS(context->set_revocations({.lists = {input_file(pki.crl({}).substr(0, 100))}}, std::time(nullptr)),
                    ConfigError);

    CHECK(context->is_revoked(connected));
    const TlsPair refused{alices, context};
    CHECK(refused.server.failure().text == "the client's certificate 'CN=alice' is revoked");
    CHECK(refused.client.failure().text.c_str() == Contains("as revoked"));
    const TlsPair bob{pki.client_context("bob"), context};
    CHECK(bob.established());
    CHECK_FALSE(context->is_revoked(bob.server.peer()));

    context->set_revocations(pki.revocations({gateway}), std::time(nullptr));
    CHECK(TlsPair{alices, context}.established());
}

TEST_CASE_FIXTURE(TlsFixture, "a CRL counts only if it is current and its CA's own") {
    server.revocations.lists = {input_file(pki.crl({}, -1))};
    CHECK(server_refusal() == Contains("our CRL has expired"));
    server.revocations = TestPki{"Test CA"}.revocations({});
    CHECK(server_refusal() == Contains("did not sign our CRL"));
    server.revocations = TestPki{"Other CA"}.revocations({alice});
    CHECK(connect().established());
    CHECK(TlsContext{server}.warnings(info_of(alice).not_before).at(0).c_str() == Contains("from none of the CAs"));
}

TEST_CASE_FIXTURE(TlsFixture, "an intermediate CA is sent from wherever it is kept, and can be revoked") {
    const Credential middle = pki.issue("Middle", TestPki::Purpose::authority);
    const CertificateInfo dates = info_of(alice);
    const Credential carol = Authority{input_file(middle.certificate), input_file(middle.key)}.issue(
        {"carol", TestPki::Purpose::client, dates.not_before, dates.not_after});
    present(client, carol);
    CHECK(server_refusal() == Contains("is not trusted"));

    SUBCASE("cert") {
        client.cert = input_file(carol.certificate + middle.certificate);
    }
    SUBCASE("extra-certs") {
        client.extra_certs = input_file(middle.certificate);
    }
    SUBCASE("ca") {
        client.ca = input_file(middle.certificate + pki.ca());
    }
    CHECK(connect().server.peer().chain.size() == 3);
    server.revocations = pki.revocations({middle});
    CHECK(server_refusal() == Contains("CA certificate 'CN=Middle' is revoked"));
}

TEST_CASE_FIXTURE(TlsFixture, "a SHA-1 signature needs the insecure profile, or its OpenSSL spelling") {
    present(server, edited(
                        gateway, [](X509*) {}, EVP_sha1()));
    CHECK_THROWS_WITH(TlsContext{server}, Contains("tls-cert-profile"));
    server.profile = CertificateProfile::insecure;
    CHECK(client_refusal() == Contains("is too weak"));
    client.ciphers.value = "DEFAULT:@SECLEVEL=0";
    CHECK(connect().established());
}

}  // namespace vpn::test
