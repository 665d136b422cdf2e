#include <doctest/doctest.h>

#include <random>
#include <set>

#include "crypto/stages/stage.hpp"

namespace vpn::crypto {
namespace {

constexpr std::size_t stage_header_size = 4;

Suite suite_named(std::string_view cipher, std::string_view digest = "SHA256", IdFormat id_format = IdFormat::counter) {
    Suite suite{Cipher::find(cipher).value(), Digest::find(digest), id_format};
    if (suite.cipher.mode == CipherMode::feedback) suite.id_format = IdFormat::timed;
    return suite;
}

Buffer stage_noise(std::size_t size, unsigned seed) {
    std::minstd_rand random{seed + 1};
    Buffer bytes(size);
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random() >> 8);
    return bytes;
}

/// Both directions of one key, for packets behind a four-byte header.
struct StagePair {
    explicit StagePair(const Suite& suite) : StagePair{suite, *stage_kinds(suite.cipher).front()} {}
    StagePair(const Suite& suite, const StageKind& kind)
        : layout{kind.layout(suite)},
          sealer{kind.make(suite, key.slot(0), Direction::seal)},
          opener{kind.make(suite, key.slot(0), Direction::open)} {}

    Parcel lay_out(Buffer& packet, Bytes payload, std::uint64_t id) const {
        packet.assign(stage_header_size + layout.sealed_size(payload.size()), 0x48);
        const MutableBytes body = MutableBytes{packet}.subspan(stage_header_size);
        std::copy(payload.begin(), payload.end(), body.subspan(layout.head).begin());
        return {body, stage_header_size, body.subspan(layout.head, payload.size()), id};
    }
    [[nodiscard]] Buffer seal(Bytes payload, std::uint64_t id = 7) const {
        Buffer packet;
        Parcel parcel = lay_out(packet, payload, id);
        sealer->seal({&parcel, 1});
        return packet;
    }
    [[nodiscard]] std::optional<Buffer> open(Buffer packet, std::uint64_t id = 7) const {
        Parcel parcel{MutableBytes{packet}.subspan(stage_header_size), stage_header_size};
        opener->open({&parcel, 1});
        if (!parcel.authentic) return std::nullopt;
        CHECK(parcel.id == id);
        return to_buffer(parcel.payload);
    }

    KeyBlock key{stage_noise(KeyBlock::size, 0)};
    Layout layout;
    std::unique_ptr<Stage> sealer;
    std::unique_ptr<Stage> opener;
};

TEST_CASE("ciphers are found in any letter case and under OpenVPN's spelling") {
    CHECK(Cipher::find("aes-256-gcm").value().name == "AES-256-GCM");
    CHECK(Cipher::find("ChaCha20-Poly1305").value().name == "CHACHA20-POLY1305");
    CHECK(Cipher::find("NONE").value().mode == CipherMode::none);
    CHECK(Cipher::find("BF-CBC").value().key_size == 16);
    CHECK(Cipher::find("DES-EDE3-CBC").value().has_small_blocks());
    CHECK_FALSE(Cipher::find("AES-128-CBC").value().has_small_blocks());
    CHECK_FALSE(Cipher::find("AES-128-GCM").value().has_small_blocks());
    CHECK_FALSE(Cipher::find("AES-128-CFB").value().suits_static_key());
}

TEST_CASE("ciphers that the data channel cannot use are not found") {
    using namespace std::string_view_literals;
    for (const std::string_view name :
         {""sv, "AES-265-GCM"sv, "AES-256-ECB"sv, "AES-256-CTR"sv, "AES-256-CCM"sv, "RC4"sv, "ChaCha20"sv,
          "AES-128-CBC-CTS"sv, "AES-128-CBC-HMAC-SHA1"sv, "NULL"sv, "AES-256-GCM:AES-128-GCM"sv, "AES-256-GCM\0x"sv}) {
        CAPTURE(std::string{name});
        CHECK_FALSE(Cipher::find(name));
    }
}

TEST_CASE("every listed cipher carries payloads of any size") {
    const std::vector<Cipher> ciphers = Cipher::all();
    REQUIRE(ciphers.size() > 20);
    CHECK(ciphers.front().is_aead());
    for (const Cipher& cipher : ciphers) {
        CAPTURE(cipher.name);
        const StagePair stages{suite_named(cipher.name)};
        for (const unsigned size : {0U, 1U, 3U, 4U, 11U, 12U, 13U, 100U, 1500U}) {
            const Buffer payload = stage_noise(size, size);
            CHECK(stages.open(stages.seal(payload)) == payload);
        }
    }
}

TEST_CASE("every listed digest protects a packet") {
    for (const Digest& digest : Digest::all()) {
        CAPTURE(digest.name());
        const StagePair stages{suite_named("AES-128-CBC", digest.name())};
        Buffer packet = stages.seal(bytes_of("payload"));
        CHECK(stages.open(packet) == to_buffer(bytes_of("payload")));
        packet[stage_header_size + digest.size() - 1] ^= 1;
        CHECK_FALSE(stages.open(packet));
    }
}

TEST_CASE("a changed bit, a missing byte or an extra one is refused by every kind of stage") {
    for (const Suite& suite :
         {suite_named("none"), suite_named("AES-256-CBC"), suite_named("AES-128-OFB"), suite_named("AES-256-GCM"),
          suite_named("AES-128-GCM", "none", IdFormat::epoch), suite_named("CHACHA20-POLY1305")}) {
        for (const StageKind* kind : stage_kinds(suite.cipher)) {
            CAPTURE(suite.cipher.name);
            const StagePair stages{suite, *kind};
            Buffer packet = stages.seal(stage_noise(40, 1));
            for (std::size_t at = suite.cipher.is_aead() ? 0 : stage_header_size; at < packet.size(); ++at) {
                Buffer changed = packet;
                changed[at] ^= static_cast<std::uint8_t>(1 << at % 8);
                CHECK_FALSE(stages.open(changed));
                if (at >= stage_header_size) CHECK_FALSE(stages.open(to_buffer(Bytes{packet}.first(at))));
            }
            CHECK(stages.open(packet));
            packet.push_back(0);
            CHECK_FALSE(stages.open(packet));
        }
    }
}

TEST_CASE("CBC without an HMAC still refuses wrong padding and broken blocks") {
    const StagePair stages{suite_named("AES-128-CBC", "none")};
    // One block: the id, eight bytes of payload and four of padding, which changes as the IV before it does.
    const Buffer packet = stages.seal(bytes_of("12345678"));
    const auto with_iv_changed = [&](std::size_t at, std::uint8_t change) {
        Buffer changed = packet;
        changed[stage_header_size + at] ^= change;
        return changed;
    };
    CHECK(stages.open(packet));
    CHECK_FALSE(stages.open(with_iv_changed(15, 4 ^ 0)));
    CHECK_FALSE(stages.open(with_iv_changed(15, 4 ^ 13)));
    CHECK_FALSE(stages.open(with_iv_changed(15, 4 ^ 17)));
    CHECK_FALSE(stages.open(with_iv_changed(12, 1)));
    CHECK_FALSE(stages.open(to_buffer(Bytes{packet}.first(packet.size() - 1))));
    CHECK_FALSE(stages.open(to_buffer(Bytes{packet}.first(stage_header_size + 16))));
    CHECK(stages.open(packet));
}

TEST_CASE("CBC gives each packet of a batch its own IV, from one draw") {
    static int draws = 0;
    Suite suite = suite_named("AES-256-CBC", "none");
    suite.draw_random = [](MutableBytes out) {
        ++draws;
        fill_random(out);
    };
    const StagePair stages{suite};
    for (const auto& [count, expected_draws] : {std::pair{256U, 1}, {600U, 3}}) {
        std::vector<Buffer> packets(count);
        std::vector<Parcel> parcels;
        parcels.reserve(count);
        for (Buffer& packet : packets) parcels.push_back(stages.lay_out(packet, bytes_of("same"), 7));
        draws = 0;
        stages.sealer->seal(parcels);
        CHECK(draws == expected_draws);
        CHECK(std::set(packets.begin(), packets.end()).size() == count);
        CHECK(stages.open(packets.back()));
    }
}

TEST_CASE("the fastest AEAD stage agrees with OpenSSL's byte for byte") {
    for (const char* name : {"AES-128-GCM", "AES-192-GCM", "AES-256-GCM", "CHACHA20-POLY1305"}) {
        for (const IdFormat id_format : {IdFormat::counter, IdFormat::epoch}) {
            const Suite suite = suite_named(name, "none", id_format);
            const std::vector<const StageKind*> kinds = stage_kinds(suite.cipher);
            REQUIRE(kinds.back()->library == "OpenSSL");
            CHECK(library_for(suite.cipher) == kinds.front()->library);
            const StagePair fastest{suite, *kinds.front()};
            const StagePair reference{suite, *kinds.back()};
            const Buffer noise = stage_noise(65000, 2);
            for (std::size_t size = 0; size < noise.size(); size += size < 1600 ? 1 : size / 8) {
                const Bytes payload = Bytes{noise}.first(size);
                const Buffer packet = reference.seal(payload, size + 1);
                REQUIRE(fastest.seal(payload, size + 1) == packet);
                REQUIRE(fastest.open(packet, size + 1) == to_buffer(payload));
            }
        }
    }
}

TEST_CASE("a layout's largest payload is the largest that fits") {
    for (const Suite& suite : {suite_named("none", "none"), suite_named("AES-256-CBC", "SHA1"),
                               suite_named("AES-256-GCM"), suite_named("BF-CBC", "SHA1", IdFormat::timed)}) {
        const Layout layout = layout_of(suite);
        CHECK(layout.largest_payload(0) == 0);
        for (std::size_t room = layout.sealed_size(0); room < 200; ++room) {
            CHECK(layout.sealed_size(layout.largest_payload(room)) <= room);
            CHECK(layout.sealed_size(layout.largest_payload(room) + 1) > room);
        }
    }
}

}  // namespace
}  // namespace vpn::crypto
