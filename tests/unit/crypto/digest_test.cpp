#include "crypto/digest.hpp"

#include <doctest/doctest.h>

#include "crypto/encoding.hpp"
#include "crypto/kdf.hpp"
#include "tests/unit/support/data_files.hpp"

namespace vpn::crypto {

TEST_CASE("digests are found in any spelling and named as OpenVPN names them") {
    CHECK(Digest::find("sha2-256") == Digest::sha256());
    CHECK(Digest::find("Sha1").value().name() == "SHA1");
    CHECK(Digest::find("SHA512").value().size() == 64);
    CHECK(Digest::find("RSA-SHA256") == Digest::sha256());
    for (const std::string_view name : {"", "none", "NULL", "SHA265", "SHAKE128", "AES-256-GCM"}) {
        CHECK_FALSE(Digest::find(name));
    }
    CHECK_FALSE(Digest::find(std::string_view{"SHA1\0x", 6}));
}

TEST_CASE("every listed digest can sign") {
    const std::vector<Digest> digests = Digest::all();
    CHECK(std::count(digests.begin(), digests.end(), Digest::sha256()) == 1);
    for (const Digest& digest : digests) {
        Hmac hmac{digest, bytes_of("key")};
        Buffer tag(digest.size());
        hmac.sign({bytes_of("text")}, tag);
        CHECK(hmac.verify({bytes_of("te"), bytes_of("xt")}, tag));
    }
}

TEST_CASE("HMAC matches RFC 4231 each time it is used, and refuses any other tag") {
    Hmac hmac{Digest::sha256(), bytes_of("Jefe")};
    Buffer tag = from_hex("5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843").value();
    const Bytes text = bytes_of("what do ya want for nothing?");
    CHECK(hmac.verify({text}, tag));
    CHECK(hmac.verify({text.first(4), {}, text.subspan(4)}, tag));
    CHECK_FALSE(hmac.verify({text.first(4)}, tag));
    CHECK_FALSE(hmac.verify({text}, Bytes{tag}.first(16)));
    CHECK_FALSE(hmac.verify({text}, {}));
    tag.back() ^= 1;
    CHECK_FALSE(hmac.verify({text}, tag));
}

TEST_CASE("AES-CTR starts afresh from each counter, even after part of a block") {
    AesCtr cipher{from_hex("603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4").value()};
    const Buffer counter = from_hex("f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff").value();
    Buffer data = from_hex("6bc1bee22e409f96e93d7e117393172aae2d8a").value();
    cipher.apply(counter, data);
    CHECK(to_hex(data) == "601ec313775789a5b7a7f504bbf3d228f443e3");  // NIST SP 800-38A, F.5.5
    cipher.apply(counter, data);
    CHECK(to_hex(data) == "6bc1bee22e409f96e93d7e117393172aae2d8a");
}

TEST_CASE("the PRF gives the key blocks that OpenVPN used") {
    for (const test::WireVector& vector : test::wire_vectors("prf")) {
        Buffer master(48);
        tls1_prf(vector.bytes("premaster"), "OpenVPN master secret", {vector.bytes("client1"), vector.bytes("server1")},
                 master);
        CHECK(master == vector.bytes("master"));
        Buffer block(KeyBlock::size);
        tls1_prf(
            master, "OpenVPN key expansion",
            {vector.bytes("client2"), vector.bytes("server2"), vector.bytes("clientsid"), vector.bytes("serversid")},
            block);
        CHECK(block == vector.key("out"));
    }
}

TEST_CASE("HKDF matches RFC 5869") {
    const Buffer info = from_hex("f0f1f2f3f4f5f6f7f8f9").value();
    const std::string expected = "3cb25f25faacd57a90434f64d0362f2a2d2d0a90cf1a5a4c5db02d56ecc4c5bf34007208d5b887185865";
    Buffer out(42);
    hkdf(Buffer(22, 0x0b), from_hex("000102030405060708090a0b0c").value(), info, out);
    CHECK(to_hex(out) == expected);
    out.assign(42, 0);
    hkdf_expand(from_hex("077709362c2e32df0ddc3f0dc47bba6390b6c73bb50f9c3122ec844ad7c2b3e5").value(), info, out);
    CHECK(to_hex(out) == expected);
}

TEST_CASE("the keys of the forward-secret mode stay as released") {
    // From Python's hmac module. Other values would stop this version from talking to earlier ones.
    const KeyBlock key{Buffer(KeyBlock::size, 7)};
    CHECK(to_hex(Bytes{derive_psk_wrap_key(key)->bytes}.last(16)) == "9890599789d3d5beb9e505f027144129");
    CHECK(to_hex(Bytes{derive_psk(key)->bytes}.first(16)) == "b03415d94473043f909c2a3bc73a3153");
}

}  // namespace vpn::crypto
