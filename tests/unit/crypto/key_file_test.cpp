#include "crypto/key_file.hpp"

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "crypto/encoding.hpp"
#include "tests/unit/support/data_files.hpp"
#include "tests/unit/support/test_pki.hpp"

namespace vpn::crypto {
namespace {

using doctest::Contains;
using test::input_file;

std::string armoured(const std::string& label, const std::string& body) {
    return "-----BEGIN OpenVPN " + label + "-----\n" + body + "\n-----END OpenVPN " + label + "-----\n";
}

InputFile static_key_file(const std::string& body) {
    return input_file(armoured("Static key V1", body), "ta.key");
}

}  // namespace

TEST_CASE("a static key is read however it was saved") {
    const KeyBlock expected{Buffer(KeyBlock::size, 0xab)};
    for (const std::string line_end : {"\n", "\r\n", "\r", " \n\n\t  "}) {
        std::string text = "\xef\xbb\xbf# 2048 bit key" + line_end + "-----BEGIN OpenVPN Static key V1-----" + line_end;
        for (int line = 0; line < 16; ++line) text += "ababababababababABABABABABABABAB" + line_end;
        text += "-----END OpenVPN Static key V1-----";
        CHECK(parse_key(KeyKind::shared, input_file(text))->bytes == expected.bytes);
    }
}

TEST_CASE("generated keys parse, and differ each time") {
    const SecretText text = generate_key(KeyKind::shared);
    CHECK(std::count(text.begin(), text.end(), '\n') == 18);
    CHECK(parse_key(KeyKind::shared, input_file(text))->bytes !=
          parse_key(KeyKind::shared, input_file(generate_key(KeyKind::shared)))->bytes);
    CHECK(parse_key(KeyKind::token, input_file(generate_key(KeyKind::token)))->bytes != KeyBlock{}.bytes);

    const GuardedKey server = parse_key(KeyKind::v2_server, input_file(generate_key(KeyKind::v2_server)));
    const V2ClientKey client =
        parse_v2_client_key(input_file(generate_v2_client_key(*server, timestamp_metadata(258))));
    CHECK(client.wrapped.size() == 299);
    const UnwrappedKey unwrapped = unwrap_client_key(*server, client.wrapped).value();
    CHECK(unwrapped.key.bytes == client.key->bytes);
    CHECK(to_hex(unwrapped.metadata) == "010000000000000102");
}

TEST_CASE("a damaged key file is refused by name") {
    CHECK_THROWS_WITH_AS(
        parse_key(KeyKind::shared, static_key_file(std::string(510, 'a'))),
        "test.conf:1: 'ta.key' is damaged: 255 bytes is the wrong size for a static key; copy the whole key again",
        ConfigError);
    CHECK_THROWS_WITH(parse_key(KeyKind::shared, static_key_file(std::string(514, 'a'))), Contains("257 bytes"));
    CHECK_THROWS_WITH(parse_key(KeyKind::shared, static_key_file(std::string(511, 'a'))), Contains("hex digits"));
    CHECK_THROWS_WITH(parse_key(KeyKind::shared, static_key_file(std::string(512, 'a') + "zz")),
                      Contains("hex digits"));
    CHECK_THROWS_WITH(parse_key(KeyKind::shared, input_file(generate_key(KeyKind::shared).substr(0, 300))),
                      Contains("END line is missing"));
    CHECK_THROWS_WITH(parse_key(KeyKind::shared, input_file("", "")), Contains("the inline block is not a static key"));
    CHECK_THROWS_WITH(parse_key(KeyKind::v2_server, input_file(armoured("tls-crypt-v2 server key", "!"))),
                      Contains("base64"));
    CHECK_THROWS_WITH(parse_v2_client_key(input_file(armoured("tls-crypt-v2 client key", to_base64(Buffer(555))))),
                      Contains("length field"));
}

TEST_CASE("a key of another kind is called what it is") {
    CHECK_THROWS_WITH(parse_v2_client_key(input_file(generate_key(KeyKind::v2_server))),
                      Contains("is a tls-crypt-v2 server key, not a tls-crypt-v2 client key"));
    CHECK_THROWS_WITH(parse_key(KeyKind::token, input_file(generate_key(KeyKind::shared))),
                      Contains("--genkey auth-token"));
}

TEST_CASE("client keys are wrapped and unwrapped as OpenVPN does it") {
    for (const test::WireVector& vector : test::wire_vectors("wkc")) {
        const KeyBlock server{vector.key()};
        const UnwrappedKey unwrapped = unwrap_client_key(server, vector.bytes("wkc")).value();
        CHECK(to_buffer(unwrapped.key.bytes) == vector.key("client"));
        CHECK(unwrapped.metadata == vector.bytes("metadata"));
        CHECK(wrap_client_key(server, unwrapped.key, unwrapped.metadata) == vector.bytes("wkc"));
    }
}

TEST_CASE("a wrapped key that is altered, cut, padded or another server's is refused") {
    const test::WireVector vector = test::wire_vectors("wkc").front();
    const KeyBlock server{vector.key()};
    const Buffer wrapped = vector.bytes("wkc");
    for (std::size_t i = 0; i < wrapped.size(); ++i) {
        Buffer altered = wrapped;
        altered[i] ^= 1;
        CHECK_FALSE(unwrap_client_key(server, altered));
        CHECK_FALSE(unwrap_client_key(server, Bytes{wrapped}.last(i)));
    }
    CHECK_FALSE(unwrap_client_key(KeyBlock{}, wrapped));

    Buffer packet(54);
    Writer{packet}.bytes(wrapped);
    CHECK_FALSE(unwrap_client_key(server, packet));
    CHECK(to_buffer(trailing_wrapped_key(packet)) == wrapped);
}

TEST_CASE("a wrapped key is at most 1024 bytes") {
    const KeyBlock key;
    CHECK(unwrap_client_key(key, wrap_client_key(key, key, user_metadata(Buffer(733)))));
    CHECK_THROWS_WITH(user_metadata(Buffer(734)), Contains("733 or fewer"));
    CHECK_FALSE(unwrap_client_key(key, wrap_client_key(key, key, Buffer(735))));
}

TEST_CASE("a guarded key cannot be written, nor read past its end") {
    const GuardedKey key = guard(KeyBlock{Buffer{1, 2, 3}});
    CHECK(key->bytes[2] == 3);
    const auto faults = [](auto access) {
        const pid_t child = fork();
        if (child == 0) {
            std::signal(SIGSEGV, [](int) { _exit(1); });
            access();
            _exit(0);
        }
        int status = 0;
        return waitpid(child, &status, 0) == child && status != 0;
    };
    volatile std::uint8_t* volatile bytes = const_cast<std::uint8_t*>(key->bytes.data());
    CHECK_FALSE(faults([&] { return bytes[KeyBlock::size - 1]; }));
    CHECK(faults([&] { return bytes[KeyBlock::size]; }));
    CHECK(faults([&] { bytes[0] = 0; }));
}

}  // namespace vpn::crypto
