#include <doctest/doctest.h>

#include "core/base/error.hpp"
#include "core/data/keys/data_key.hpp"
#include "tests/unit/support/data_plane.hpp"

namespace vpn::test {
namespace {

/// The two halves of one direction, with 160-byte payloads: a usage of 11 each.
struct KeyHalves {
    explicit KeyHalves(KeyPolicy key_policy) : policy{std::move(key_policy)} {}

    /// Empty if the key refuses.
    Packets seal(std::size_t count = 1) {
        const crypto::Layout layout = layout_of(policy.suite);
        Packets bodies(count, Buffer(layout.sealed_size(160)));
        std::vector<crypto::Parcel> parcels;
        parcels.reserve(count);
        for (Buffer& body : bodies)
            parcels.push_back({.body = body, .payload = MutableBytes{body}.subspan(layout.head, 160)});
        return sealing.seal(parcels) ? bodies : Packets{};
    }
    Buffer seal_in(std::uint32_t epoch) {
        sealing.reach_epoch(epoch);
        return seal().at(0);
    }
    std::vector<Verdict> open_all(Packets bodies) {
        std::vector<crypto::Parcel> parcels;
        parcels.reserve(bodies.size());
        for (Buffer& body : bodies) parcels.push_back({.body = body});
        std::vector<Verdict> verdicts(bodies.size());
        opening.open(parcels, verdicts);
        return verdicts;
    }
    Verdict open(const Buffer& body) { return open_all({body}).at(0); }

    KeyPolicy policy;
    SealingKey sealing{policy, data_key().slot(0)};
    OpeningKey opening{policy, data_key().slot(0)};
};

KeyPolicy policy_from(std::uint64_t first_counter, const PeerOptions& options = {}) {
    KeyPolicy policy{options};
    policy.first_counter = first_counter;
    return policy;
}

Buffer forged_copy(Buffer body) {
    body.back() ^= 1;
    return body;
}

TEST_CASE("options that would repeat a nonce or name nothing are refused") {
    for (const PeerOptions& options : std::vector<PeerOptions>{
             {.cipher = "AES-265-GCM"},
             {.cipher = "AES-256-CBC", .digest = "SHA257"},
             {.format = WireFormat::static_key, .cipher = "AES-256-GCM"},
             {.format = WireFormat::static_key, .cipher = "AES-256-CFB"},
             {.cipher = "AES-256-CBC", .epoch_format = true},
         }) {
        CHECK_THROWS_AS(Peer(1, options), Error);
    }
}

TEST_CASE("a 4-byte id never wraps") {
    for (const char* cipher : {"AES-256-GCM", "AES-128-CBC", "AES-128-CFB"}) {
        KeyHalves key{policy_from(0xfffffffe, {.cipher = cipher})};
        CHECK(key.seal(3).empty());
        CHECK(key.open_all(key.seal(2)) == std::vector{Verdict::newest, Verdict::newest});
        CHECK(key.seal().empty());
        CHECK(key.seal().empty());
    }
}

TEST_CASE("both halves are worn at id 0xff000000") {
    KeyHalves key{policy_from(0xfeffffff)};
    key.open_all(key.seal());
    CHECK_FALSE(key.sealing.worn());
    CHECK_FALSE(key.opening.worn());
    key.open_all(key.seal());
    CHECK(key.sealing.worn());
    CHECK(key.opening.worn());
}

TEST_CASE("a static key's counter starts again under a later time") {
    KeyHalves key{policy_from(
        0xffffffff, {.format = WireFormat::static_key, .cipher = "none", .digest = "none", .start_time = 77})};
    const Buffer last = key.seal().at(0);
    const Buffer next = key.seal().at(0);
    CHECK(load64(last.data()) == 0xffffffff'0000004d);
    CHECK(load64(next.data()) == 0x00000001'0000004e);
    CHECK(key.open_all({last, next, last}) == std::vector{Verdict::newest, Verdict::newest, Verdict::replayed});
}

TEST_CASE("an earlier clock is followed only when that is allowed, and no run that was heard can be replayed") {
    using enum Verdict;
    const auto run_at = [](UnixTime time) {
        return KeyPolicy{{.format = WireFormat::static_key, .cipher = "none", .digest = "none", .start_time = time}};
    };
    KeyHalves key{run_at(500)};
    const Packets present = key.seal(3);
    const Packets older = KeyHalves{run_at(100)}.seal(2);
    const Packets later = KeyHalves{run_at(900)}.seal(2);
    CHECK(key.open_all({present[0], older[0]}) == std::vector{newest, replayed});
    key.opening.follow_earlier_clock();
    CHECK(key.open_all({present[1], older[0]}) == std::vector{newest, replayed});
    key.opening.follow_earlier_clock();
    CHECK(key.open_all({present[0], older[0], present[1]}) == std::vector{replayed, newest, replayed});

    // A packet that was held back opens no run to replay, the one that it displaces included.
    CHECK(key.open_all({later[0], present[2]}) == std::vector{newest, replayed});
    key.opening.follow_earlier_clock();
    CHECK(key.open_all({present[2], later[0], older[0]}) == std::vector{newest, replayed, replayed});
    key.opening.follow_earlier_clock();
    CHECK(key.open_all({later[0], older[0], later[1]}) == std::vector{replayed, replayed, newest});
}

TEST_CASE("packets that a renumbering overtakes are accepted once, and only from the time before") {
    using enum Verdict;
    KeyHalves key{KeyPolicy{{.format = WireFormat::static_key, .cipher = "none", .digest = "none", .start_time = 77}}};
    const Packets first = key.seal(3);
    REQUIRE(key.sealing.renumber());
    const Packets second = key.seal(1);
    REQUIRE(key.sealing.renumber());
    const Packets third = key.seal(1);
    CHECK(key.open_all({first[0], second[0], first[1], first[1], first[0]}) ==
          std::vector{newest, newest, late, replayed, replayed});
    CHECK(key.open_all({third[0], first[2], second[0]}) == std::vector{newest, replayed, replayed});

    const Packets unheard = key.seal(1);
    REQUIRE((key.sealing.renumber() && key.sealing.renumber()));
    CHECK(key.open_all({key.seal(1)[0], unheard[0]}) == std::vector{newest, replayed});
}

TEST_CASE("AES-GCM is worn at seven eighths of its usage limit, and stops short of the limit") {
    KeyPolicy policy{{}};
    CHECK(policy.max_usage == std::uint64_t{1} << 36);
    CHECK(KeyPolicy{{.cipher = "CHACHA20-POLY1305"}}.max_usage == UINT64_MAX);
    policy.max_usage = 880;
    KeyHalves key{policy};
    key.open_all(key.seal(69));
    CHECK_FALSE(key.sealing.worn());
    CHECK_FALSE(key.opening.worn());
    key.open_all(key.seal());
    CHECK(key.sealing.worn());
    CHECK(key.opening.worn());
    CHECK(key.seal(9).size() == 9);
    CHECK(key.seal().empty());
}

TEST_CASE("ciphers with small blocks get a byte limit unless one is given") {
    CHECK(KeyPolicy{{.cipher = "BF-CBC"}}.rekey_bytes == 64 << 20);
    CHECK(KeyPolicy{{.cipher = "BF-CBC", .rekey_bytes = 5}}.rekey_bytes == 5);
    CHECK(KeyPolicy{{.cipher = "AES-128-CBC"}}.rekey_bytes == 0);
}

TEST_CASE("forgeries wear a negotiated key and then end it, but never a static one") {
    for (const WireFormat format : {WireFormat::tls, WireFormat::static_key}) {
        KeyPolicy policy{{.format = format, .cipher = "AES-128-CBC"}};
        policy.max_forgeries = 4;
        KeyHalves key{policy};
        const Buffer forged = forged_copy(key.seal().at(0));
        CHECK(key.open(forged) == Verdict::forged);
        CHECK_FALSE(key.opening.worn());
        key.open_all({forged, forged});
        CHECK(key.opening.worn());
        CHECK(key.open(key.seal().at(0)) == Verdict::newest);
        key.open(forged);
        CHECK(key.open(key.seal().at(0)) == (format == WireFormat::tls ? Verdict::no_key : Verdict::newest));
    }
}

TEST_CASE("a forged packet with a huge id does not move the window") {
    KeyHalves key{KeyPolicy{{}}};
    Buffer forged = key.seal().at(0);
    forged[0] = 0xf0;
    CHECK(key.open(forged) == Verdict::forged);
    CHECK(key.open(key.seal().at(0)) == Verdict::newest);
}

TEST_CASE("an epoch may jump by four, again and again, but not by five") {
    KeyHalves key{KeyPolicy{{.epoch_format = true}}};
    for (std::uint32_t epoch = 1; epoch < 20; epoch += 4) {
        KeyHalves too_far{key.policy};
        CHECK(key.open(too_far.seal_in(epoch + 5)) == Verdict::no_key);
        CHECK(key.open(key.seal_in(epoch + 4)) == Verdict::newest);
        CHECK(key.opening.epoch_to_match() == epoch + 4);
    }
}

TEST_CASE("the epoch used before the current one is still accepted, with its own window, and no other") {
    KeyHalves key{KeyPolicy{{.epoch_format = true}}};
    const Packets first = key.seal(3);
    const Buffer skipped = key.seal_in(2);
    const Buffer third = key.seal_in(3);
    CHECK(key.open_all({first[0], third, first[1], first[0], skipped, third}) ==
          std::vector{Verdict::newest, Verdict::newest, Verdict::late, Verdict::replayed, Verdict::no_key,
                      Verdict::replayed});
    CHECK(key.open(key.seal_in(4)) == Verdict::newest);
    CHECK(key.open(first[2]) == Verdict::no_key);
}

TEST_CASE("only an authentic packet moves the epoch, and there is no epoch zero") {
    KeyHalves key{KeyPolicy{{.epoch_format = true}}};
    Buffer zero = key.seal().at(0);
    store16(zero.data(), 0);
    CHECK(key.open_all({zero, Buffer{1}}) == std::vector{Verdict::no_key, Verdict::no_key});
    const Buffer second = key.seal_in(2);
    const Buffer fifth = key.seal_in(5);
    CHECK(key.open(forged_copy(fifth)) == Verdict::forged);
    CHECK(key.opening.epoch_to_match() == 1);
    CHECK(key.open_all({second, fifth}) == std::vector{Verdict::newest, Verdict::newest});
}

TEST_CASE("a sender moves to the next epoch when its counter is used up") {
    KeyHalves key{policy_from(last_epoch_counter, {.cipher = "CHACHA20-POLY1305", .epoch_format = true})};
    const Buffer last = key.seal().at(0);
    const Buffer next = key.seal().at(0);
    CHECK(load64(last.data()) == 0x0001'ffffffffffff);
    CHECK(load64(next.data()) == 0x0002'000000000001);
    CHECK(key.open_all({last, next}) == std::vector{Verdict::newest, Verdict::newest});
}

TEST_CASE("epochs follow AES-GCM's usage, wear out, and never wrap") {
    KeyPolicy policy{{.epoch_format = true}};
    policy.max_usage = 128;
    policy.worn_epoch = 3;
    policy.last_epoch = 4;
    KeyHalves key{policy};
    for (std::uint32_t epoch = 1; epoch <= 4; ++epoch) {
        const Packets bodies = key.seal(10);
        CHECK(load16(bodies.at(9).data()) == epoch);
        CHECK(key.open_all(bodies).back() == Verdict::newest);
        CHECK(key.sealing.worn() == (epoch >= 3));
        CHECK(key.opening.worn() == (epoch >= 3));
    }
    key.sealing.reach_epoch(5);
    CHECK(key.seal().empty());
}

TEST_CASE("a peer that overuses an epoch is drawn to the next") {
    KeyPolicy strict{{.epoch_format = true}};
    KeyHalves careless{strict};
    strict.max_usage = 128;
    KeyHalves key{strict};
    key.open_all(careless.seal(10));
    CHECK(key.opening.epoch_to_match() == 1);
    key.open_all(careless.seal());
    CHECK(key.opening.epoch_to_match() == 2);
}

}  // namespace
}  // namespace vpn::test
