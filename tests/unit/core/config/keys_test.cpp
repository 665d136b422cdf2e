#include "core/config/keys.hpp"

#include "crypto/key_file.hpp"
#include "tests/unit/core/config/config_checks.hpp"
#include "tests/unit/support/test_pki.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

std::string plain_text(const crypto::SecretText& text) {
    return {text.begin(), text.end()};
}

Files real_key_files() {
    const TestPki pki;
    const crypto::Credential server = pki.server();
    const std::string v2_server = plain_text(crypto::generate_key(crypto::KeyKind::v2_server));
    const crypto::GuardedKey v2_key = crypto::parse_key(crypto::KeyKind::v2_server, input_file(v2_server));
    return {{"keys/ca", pki.ca()},
            {"keys/cert", server.certificate},
            {"keys/key", plain_text(server.key)},
            {"other-key", plain_text(pki.client().key)},
            {"static", plain_text(crypto::generate_key(crypto::KeyKind::shared))},
            {"token", plain_text(crypto::generate_key(crypto::KeyKind::token))},
            {"v2-server", v2_server},
            {"v2-client", plain_text(crypto::generate_v2_client_key(*v2_key, crypto::timestamp_metadata(0)))}};
}

}  // namespace

TEST_CASE("both ends of a shared key derive one wrapping key, which is not the key itself") {
    const Files files = real_key_files();
    const Keys server = load_keys(config_from_text("secret static", files));
    const Keys client = load_keys(config_from_text("secret static\nremote a", files));
    CHECK((server.tls->uses_psk() && server.tls->role() == crypto::TlsRole::server));
    CHECK(server.wrappings[0].key->bytes == client.wrappings[0].key->bytes);
    CHECK(server.wrappings[0].key->bytes != server.static_key->bytes);
    CHECK(send_slot(server.wrappings[0].direction) == 0);
    CHECK(receive_slot(client.wrappings[0].direction) == 0);
    CHECK_FALSE(load_keys(config_from_text("secret static\ncipher none", files)).tls);
}

TEST_CASE("each connection gets the wrapping that it names") {
    const Files files = real_key_files();
    const Config config = config_from_text(
        client_lines + "tls-auth static\n<connection>\nremote b\ntls-crypt-v2 v2-client\n</connection>", files);
    const Keys keys = load_keys(config);
    const WrapKeys& first = keys.wrapping(config.connections[0].link);
    CHECK((first.kind == WrapKeys::Kind::tls_auth && first.direction == KeyDirection::none));
    const WrapKeys& second = keys.wrapping(config.connections[1].link);
    CHECK((second.kind == WrapKeys::Kind::tls_crypt && !second.wrapped_client_key.empty()));

    const Keys server = load_keys(config_from_text(
        server_lines + "tls-crypt static\ntls-crypt-v2 v2-server\nauth-gen-token\nauth-gen-token-secret token", files));
    CHECK((server.wrappings[0].key && server.wrappings[0].v2_server_key && server.token_secret));
}

TEST_CASE("a wrong or damaged key file is blamed on its line") {
    const Files files = real_key_files();
    for (const std::string line :
         {"key other-key", "tls-crypt v2-server", "tls-crypt-v2 v2-client", "crl-verify static"}) {
        const std::string message = refusal_of([&] { load_keys(config_from_text(server_lines + line, files)); });
        check_mentions(message, "test.conf:5: " + std::string{cut(line, ' ').first});
    }
}
