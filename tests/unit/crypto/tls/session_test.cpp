#include <malloc.h>

#include "core/base/text.hpp"
#include "crypto/digest.hpp"
#include "crypto/encoding.hpp"
#include "tests/unit/crypto/tls/fixture.hpp"
#include "tests/unit/support/data_files.hpp"

namespace vpn::test {

/// Null without a sanitizer. GCC has the function, but not its header.
[[gnu::weak]] std::size_t sanitizer_allocated_bytes() __asm__("__sanitizer_get_current_allocated_bytes");

namespace {

using namespace crypto;
using doctest::Contains;
using State = TlsSession::State;

Buffer exported(const TlsSession& session, std::string_view label = "EXPORTER-OpenVPN-datakeys") {
    Buffer keys(KeyBlock::size);
    session.export_keys(label, keys);
    return keys;
}

/// A sanitizer replaces the C library's allocator, whose count then stays at zero.
std::size_t allocated_bytes() {
    return sanitizer_allocated_bytes != nullptr ? sanitizer_allocated_bytes() : mallinfo2().uordblks;
}

std::string next_record(TlsSession& session) {
    return std::string{text_of(session.read().value())};
}

/// RFC 8446 section 7.1 with SHA-384, for a context that is the hash of nothing.
Buffer expand_tls13_label(Bytes secret, const std::string& label, std::size_t size) {
    std::array<std::uint8_t, 48> empty_hash{};
    EVP_Digest("", 0, empty_hash.data(), nullptr, EVP_sha384(), nullptr);
    Buffer info;
    Writer{info}.u16(size).u8(6 + label.size()).text("tls13 " + label).u8(empty_hash.size()).bytes(empty_hash);
    Hmac hmac{Digest::find("SHA384").value(), secret};
    Buffer out;
    for (std::array<std::uint8_t, 1> counter{1}; out.size() < size; ++counter[0]) {
        std::array<std::uint8_t, 48> block{};
        hmac.sign({Bytes{out}.last(std::min(out.size(), block.size())), info, counter}, block);
        Writer{out}.bytes(block);
    }
    out.resize(size);
    return out;
}

Buffer export_by_the_book(Bytes exporter_secret, const std::string& label, std::size_t size) {
    return expand_tls13_label(expand_tls13_label(exporter_secret, label, 48), "exporter", size);
}

}  // namespace

TEST_CASE_FIXTURE(TlsFixture, "both TLS versions agree on keys and identities, and keep records apart") {
    for (const TlsVersion version : {TlsVersion::v1_2, TlsVersion::v1_3}) {
        client.max_version = version;
        TlsPair pair = connect();
        REQUIRE(pair.established());
        CHECK(pair.client.description().starts_with(version == TlsVersion::v1_2 ? "TLSv1.2, ECDHE" : "TLSv1.3, TLS_"));
        CHECK(exported(pair.client) == exported(pair.server));
        CHECK(exported(pair.client) != exported(pair.client, "EXPORTER-OpenVPN-dynamic-tls-crypt"));
        CHECK(pair.client.peer().common_name() == "gateway");
        CHECK(pair.server.peer().chain == std::vector{info_of(alice), info_of(pki.ca_credential())});

        const std::string largest(TlsSession::max_record_size, 'x');
        REQUIRE((pair.client.write(bytes_of("one")) && pair.client.write(bytes_of(largest))));
        CHECK_FALSE(pair.client.write(bytes_of(largest + "x")));
        pair.server.feed(pair.client.take_output(pair.client.output_size() - 1));
        CHECK(next_record(pair.server) == "one");
        CHECK_FALSE(pair.server.read());
        pair.server.feed(pair.client.take_output());
        CHECK(next_record(pair.server) == largest);
    }
}

TEST_CASE_FIXTURE(TlsFixture, "a handshake works a byte at a time, and gives nothing away before its end") {
    TlsSession ours{pki.client_context()};
    TlsSession theirs{pki.server_context()};
    while (ours.output_size() + theirs.output_size() > 0) {
        REQUIRE(theirs.peer().chain.empty());
        REQUIRE_FALSE(theirs.write(bytes_of("early")));
        ours.feed(theirs.take_output(1));
        theirs.feed(ours.take_output(1));
    }
    CHECK(theirs.state() == State::established);
    CHECK_THROWS(exported(TlsSession{pki.client_context()}));
}

TEST_CASE_FIXTURE(TlsFixture, "exported keys are those of the wire vectors' algorithm") {
    for (const WireVector& vector : wire_vectors("exporter")) {
        REQUIRE(vector.text("hash") == "SHA384");
        CHECK(export_by_the_book(vector.bytes("secret"), vector.text("label"), vector.key("out").size()) ==
              vector.key("out"));
    }
    static Buffer secret;
    const auto keep_secret = [](const SSL*, const char* line) {
        if (split(line, ' ').front() == "EXPORTER_SECRET") secret = from_hex(split(line, ' ').back()).value();
    };
    TlsSession session{std::make_shared<TlsContext>(client)};
    StockTlsPeer{&gateway, [&](SSL_CTX* context) { SSL_CTX_set_keylog_callback(context, +keep_secret); }}.exchange_with(
        session);
    CHECK(exported(session) == export_by_the_book(secret, "EXPORTER-OpenVPN-datakeys", KeyBlock::size));
    CHECK_FALSE(session.read());  // The peer's tickets are passed over.
    CHECK(session.state() == State::established);
}

TEST_CASE_FIXTURE(TlsFixture, "in TLS 1.2 the exporter has no context, which is not an empty one") {
    client.max_version = TlsVersion::v1_2;
    TlsSession session{std::make_shared<TlsContext>(client)};
    StockTlsPeer peer{&gateway};
    peer.exchange_with(session);
    Buffer keys(KeyBlock::size);
    REQUIRE(SSL_export_keying_material(peer.ssl(), keys.data(), keys.size(), "label", 5, nullptr, 0, 0) == 1);
    CHECK(exported(session, "label") == keys);
}

TEST_CASE_FIXTURE(TlsFixture, "a server offers no resumption and refuses renegotiation") {
    server.client_certificate = ClientCertificate::none;
    server.max_version = TlsVersion::v1_2;
    TlsSession session{std::make_shared<TlsContext>(server)};
    StockTlsPeer peer{nullptr};
    peer.exchange_with(session);
    REQUIRE(session.state() == State::established);
    CHECK(SSL_SESSION_is_resumable(SSL_get_session(peer.ssl())) == 0);

    const Buffer keys = exported(session);
    REQUIRE(SSL_renegotiate(peer.ssl()) == 1);
    for (int flight = 0; flight < 3; ++flight) {
        peer.exchange_with(session);
        CHECK_FALSE(session.read());
        CHECK(session.state() == State::failed);  // at once, so that refusals cannot pile up
    }
    CHECK(SSL_is_init_finished(peer.ssl()) == 0);
    CHECK(exported(session) == keys);
    CHECK(session.failure().text.c_str() == Contains("renegotiate"));
}

TEST_CASE_FIXTURE(TlsFixture, "junk, an altered record, a goodbye and a backlog each end a session") {
    TlsPair pair = connect();
    std::string cause = "TLS with the client failed: ";
    SUBCASE("junk") {
        pair.server = TlsSession{pki.server_context()};
        pair.server.feed(bytes_of("GET / HTTP/1.1\r\n\r\n"));
    }
    SUBCASE("an altered record") {
        pair.client.write(bytes_of("text"));
        Buffer record = pair.client.take_output();
        record.back() ^= 1;
        pair.server.feed(record);
    }
    SUBCASE("a goodbye") {
        cause = "the server closed the TLS connection";
        pair.server = TlsSession{pki.client_context()};
        StockTlsPeer peer{&gateway};
        peer.exchange_with(pair.server);
        SSL_shutdown(peer.ssl());
        peer.exchange_with(pair.server);
    }
    SUBCASE("input that nobody reads") {
        cause = " bytes of TLS are waiting";
        pair.server.feed(Buffer(TlsSession::max_backlog));
        CHECK(pair.server.state() == State::established);
        pair.server.feed(Buffer(1));
        CHECK(pair.server.state() == State::failed);
    }
    SUBCASE("output that nobody takes") {
        cause = " bytes of TLS are waiting";
        for (int i = 0; i < 5; ++i) pair.server.write(Buffer(TlsSession::max_record_size));
    }
    CHECK_FALSE(pair.server.read());
    CHECK(pair.server.state() == State::failed);
    CHECK_FALSE(pair.server.failure().revoked);
    CHECK(pair.server.failure().text.c_str() == Contains(cause.c_str()));
    CHECK_FALSE(pair.server.write(bytes_of("more")));
}

TEST_CASE_FIXTURE(TlsFixture, "no shared version, cipher or group is explained at both ends") {
    std::string directive;
    SUBCASE("version") {
        client.max_version = TlsVersion::v1_2;
        server.min_version = TlsVersion::v1_3;
        directive = "tls-version-min";
    }
    SUBCASE("cipher") {
        client.ciphersuites.value = "TLS_AES_128_GCM_SHA256";
        server.ciphersuites.value = "TLS-AES-256-GCM-SHA384";
        directive = "tls-ciphersuites";
    }
    SUBCASE("group") {
        client.groups.value = "X25519";
        server.groups.value = "secp384r1";
        directive = "tls-groups";
    }
    const TlsPair pair = connect();
    CHECK(pair.client.failure().text.c_str() == Contains(directive.c_str()));
    CHECK(pair.server.failure().text.c_str() == Contains(directive.c_str()));
}

TEST_CASE_FIXTURE(TlsFixture, "a server that picks an anonymous cipher is refused, whatever tls-cipher allows") {
    client.ciphers.value = "ALL:@SECLEVEL=0";
    client.max_version = TlsVersion::v1_2;
    TlsSession session{std::make_shared<TlsContext>(client)};
    const auto be_anonymous = [](SSL_CTX* context) { SSL_CTX_set_cipher_list(context, "AECDH:@SECLEVEL=0"); };
    StockTlsPeer{&gateway, be_anonymous}.exchange_with(session);
    CHECK(session.state() == State::failed);
    CHECK(session.failure().text.c_str() == Contains("no certificate"));
    CHECK_FALSE(session.write(bytes_of("a password")));
}

TEST_CASE_FIXTURE(TlsFixture, "the key exchange is post-quantum wherever OpenSSL can do that") {
    const bool is_possible = OpenSSL_version_num() >= 0x30500000;
    const TlsPair with_psk{psk_context(TlsRole::client, {}), psk_context(TlsRole::server, {})};
    CHECK(connect().client.description().ends_with("X25519MLKEM768") == is_possible);
    CHECK(with_psk.server.description().ends_with("X25519MLKEM768") == is_possible);

    client.groups.value = "secp256r1";  // A peer that cannot is still served.
    CHECK(connect().server.description().ends_with("secp256r1"));
}

TEST_CASE("holders of one key connect, with new keys each time") {
    const KeyBlock key{Buffer{1}};
    const TlsPair first{psk_context(TlsRole::client, key), psk_context(TlsRole::server, key)};
    const TlsPair second{psk_context(TlsRole::client, key), psk_context(TlsRole::server, key)};
    REQUIRE(first.established());
    CHECK(first.server.peer().chain.empty());
    CHECK(exported(first.client) == exported(first.server));
    CHECK(exported(first.client) != exported(second.client));
}

TEST_CASE("another key is refused, and both ends say so") {
    const TlsPair pair{psk_context(TlsRole::client, KeyBlock{Buffer{1}}),
                       psk_context(TlsRole::server, KeyBlock{Buffer{2}})};
    CHECK(pair.server.failure().text.c_str() == Contains("did not prove that it has our key"));
    CHECK(pair.client.failure().text == "the server refused our key; use the same --secret file at both ends");
    CHECK_FALSE(pair.client.failure().revoked);
}

TEST_CASE_FIXTURE(TlsFixture, "a peer that has no PSK is refused") {
    for (const TlsRole role : {TlsRole::client, TlsRole::server}) {
        TlsSession session{psk_context(role, {})};
        StockTlsPeer{role == TlsRole::client ? &gateway : nullptr}.exchange_with(session);
        CHECK(session.state() == State::failed);
        CHECK(session.failure().text.c_str() == Contains("did not prove that it has our key"));
        CHECK_THROWS(exported(session));
    }
}

TEST_CASE_FIXTURE(TlsFixture, "an idle session leaves room in a client's 64 KiB") {
    constexpr std::size_t count = 20;
    const auto client_context = pki.client_context();
    const auto server_context = pki.server_context();
    std::vector<TlsSession> sessions;
    std::size_t before = 0;
    for (std::size_t i = 0; i <= count; ++i) {
        if (i == 1) before = allocated_bytes();  // The first fills OpenSSL's caches.
        TlsPair pair{client_context, server_context};
        pair.client.write(Buffer(2000));
        pair.server.feed(pair.client.take_output());
        REQUIRE(pair.server.read());
        REQUIRE(pair.server.write(Buffer(2000)));
        pair.server.take_output();
        sessions.push_back(std::move(pair.server));
    }
    const std::size_t limit_kib = OpenSSL_version_num() >= 0x30500000 ? 38 : 28;  // post-quantum keys are large
    const std::size_t each = (allocated_bytes() - before) / count;
    CHECK(each > 1024);  // or nothing is being counted
    CHECK(each < limit_kib * 1024);
}

}  // namespace vpn::test
