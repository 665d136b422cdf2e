#include <doctest/doctest.h>

#include <map>

#include "core/base/text.hpp"
#include "core/data/flow/channel.hpp"
#include "core/data/framing/compression.hpp"
#include "core/data/notice.hpp"
#include "crypto/encoding.hpp"
#include "tests/unit/support/data_files.hpp"
#include "tests/unit/support/data_plane.hpp"

namespace vpn::test {
namespace {

/// A static or data record, taken apart.
struct SealedRecord {
    explicit SealedRecord(const WireVector& record)
        : packet{record.bytes("packet")}, plain{record.bytes("plain")}, key{record.key()} {
        const Buffer id = record.bytes("id");
        options.cipher = record.text("cipher");
        options.digest = record.text("auth");
        counter = load32(id.data());
        if (record.fields.contains("dir")) {
            options.format = WireFormat::static_key;
            slot = record.text("dir") == "1" ? 1 : 0;
        } else {
            slot = record.text("sender") == "server" ? 1 : 0;
            options.epoch_format = record.text("format") == "epoch";
            key_id = key_id_of(packet[0]);
            if (opcode_of(packet[0]) == Opcode::data_v2) options.peer_id = load32(packet.data()) & no_peer_id;
        }
        if (options.epoch_format) {
            epoch = load16(id.data());
            counter = load32(&id[4]);
        } else if (id.size() == 8) {
            options.start_time = load32(&id[4]);
        }
    }

    std::shared_ptr<Peer> peer_in(DataPlane& plane) const {
        auto peer = plane.switchboard.add_peer(options, udp_path());
        plane.switchboard.set_default_peer(peer);
        peer->install_key(key_id, key, slot, slot);
        peer->send_with(key_id);
        return peer;
    }

    Buffer packet;
    Buffer plain;
    crypto::KeyBlock key;
    PeerOptions options;
    int slot = 0;
    KeyId key_id = 0;
    std::uint32_t epoch = 0;
    std::uint32_t counter = 0;
};

std::vector<WireVector> sealed_records() {
    std::vector<WireVector> records = wire_vectors("static");
    for (const WireVector& record : wire_vectors("data")) records.push_back(record);
    return records;
}

/// CBC draws its IV at random, so the stage is driven directly, with the IV that OpenVPN drew.
Buffer reseal_cbc(const SealedRecord& record) {
    static Bytes drawn;
    KeyPolicy policy{record.options};
    policy.first_counter = record.counter;
    policy.suite.draw_random = [](MutableBytes out) { std::copy_n(drawn.begin(), out.size(), out.begin()); };
    const Envelope envelope{record.options, policy.suite};
    drawn = Bytes{record.packet}.subspan(envelope.header_size + policy.suite.hmac_size());

    Buffer packet = to_buffer(Bytes{record.packet}.first(envelope.header_size));
    packet.resize(envelope.header_size + envelope.layout.sealed_size(record.plain.size()));
    const MutableBytes body = MutableBytes{packet}.subspan(envelope.header_size);
    crypto::Parcel parcel{.body = body, .payload = body.subspan(envelope.layout.head, record.plain.size())};
    std::copy(record.plain.begin(), record.plain.end(), parcel.payload.begin());
    REQUIRE(SealingKey{policy, record.key.slot(record.slot)}.seal({&parcel, 1}));
    return packet;
}

Buffer reseal(const SealedRecord& record) {
    if (record.options.cipher.ends_with("-CBC")) return reseal_cbc(record);
    DataPlane plane{{.format = record.options.format}};
    const auto peer = record.peer_in(plane);
    peer->channel().sending.key->sealing.reach_epoch(record.epoch);
    for (std::uint32_t counter = 1; counter < record.counter; ++counter) plane.send_payload(*peer, ping_message);
    return plane.send_payload(*peer, record.plain).at(0);
}

TEST_CASE("every static and data packet of the wire vectors is reproduced") {
    for (const WireVector& vector : sealed_records()) {
        const SealedRecord record{vector};
        CHECK(crypto::to_hex(reseal(record)) == vector.text("packet"));
    }
}

TEST_CASE("every static and data packet of the wire vectors is opened, once") {
    for (const WireVector& vector : sealed_records()) {
        CAPTURE(vector.text("packet"));
        const SealedRecord record{vector};
        DataPlane plane{{.format = record.options.format}};
        const auto peer = record.peer_in(plane);
        if (record.epoch > 5) {
            peer->channel().sending.key->sealing.reach_epoch(record.epoch - 4);
            plane.receive(plane.send_payload(*peer, ping_message));
        }
        const std::uint64_t before = peer->stats().traffic.bytes_in;
        plane.receive({record.packet, record.packet});
        CHECK(peer->stats().traffic.bytes_in - before == record.packet.size());
        CHECK(plane.dropped(Drop::replayed) == 1);
        CHECK(plane.dropped(Drop::bad_framing) == 0);
        if (is_occ(record.plain)) {
            CHECK(plane.take_notices(Notice::Kind::occ_message).at(0).bytes ==
                  to_buffer(Bytes{record.plain}.subspan(16)));
        }
        const bool absorbed = is_ping(record.plain) || is_occ(record.plain);
        CHECK(plane.take_delivered() == (absorbed ? Packets{} : Packets{record.plain}));
    }
}

TEST_CASE("every epoch of the wire vectors derives its key and nonce") {
    for (const WireVector& record : wire_vectors("epoch")) {
        const crypto::Suite suite{crypto::Cipher::find(record.text("cipher")).value(), {}, crypto::IdFormat::epoch};
        const auto sealed_by = [](const std::unique_ptr<crypto::Stage>& stage) {
            Buffer body(8 + 32 + 16);
            crypto::Parcel parcel{.body = body, .payload = MutableBytes{body}.subspan(8, 32), .id = 1};
            stage->seal({&parcel, 1});
            return body;
        };
        const Buffer expected =
            sealed_by(make_stage(suite, {record.bytes("datakey"), record.bytes("iv")}, crypto::Direction::seal));
        EpochSecret from_block{crypto::KeyBlock{record.key()}.slot(record.text("sender") == "server" ? 1 : 0)};
        from_block.advance_to(parse_number<std::uint32_t>(record.text("epoch")).value());
        CHECK(sealed_by(from_block.make_stage(suite, crypto::Direction::seal)) == expected);
        const EpochSecret given{{record.bytes("secret"), {}}};
        CHECK(sealed_by(given.make_stage(suite, crypto::Direction::seal)) == expected);
    }
}

TEST_CASE("every framing of the wire vectors is read, and the uncompressed ones are reproduced") {
    const std::map<std::string, Framing> framings{{"comp-lzo-no", Framing::lzo_stub},
                                                  {"stub", Framing::stub},
                                                  {"stub-v2", Framing::stub_v2},
                                                  {"lzo", Framing::lzo},
                                                  {"lz4", Framing::lz4},
                                                  {"lz4-v2", Framing::lz4_v2}};
    for (const WireVector& record : wire_vectors("comp")) {
        CAPTURE(record.text("mode"));
        const Framing framing = framings.at(record.text("mode"));
        const Buffer plain = record.bytes("plain");
        Buffer framed = record.bytes("framed");
        if (framed.size() >= plain.size()) {
            DataPlanePair pair{{.cipher = "none", .digest = "none", .framing = framing}};
            CHECK(to_buffer(Bytes{pair.near.send_payload(*pair.near_peer, plain).at(0)}.subspan(1 + 4)) == framed);
        }
        Compressor compressor;
        const auto unframed = compressor.unframe(framing, framed, 1600);
        REQUIRE(unframed.has_value() == (framing != Framing::lzo || lzo_available()));
        if (unframed) CHECK(to_buffer(*unframed) == plain);
    }
}

TEST_CASE("the fragments of the wire vectors are joined and reproduced") {
    for (const WireVector& record : wire_vectors("frag")) {
        Packets parts;
        for (const std::string_view hex : split(record.text("parts"), ','))
            parts.push_back(crypto::from_hex(hex).value());
        const Buffer joined = record.bytes("joined");
        const auto number = static_cast<std::uint8_t>(load32(parts[0].data()) >> 2);
        const FragmentPlan plan = FragmentPlan::make(joined, parts[0].size() + 20, number).value();
        REQUIRE(plan.pieces() == parts.size());

        Reassembler reassembler{1600};
        Buffer result;
        for (std::size_t index = 0; index < parts.size(); ++index) {
            Buffer part;
            Writer{part}.u32(plan.word(index)).bytes(plan.piece(index));
            CHECK(part == parts[index]);
            result = to_buffer(reassembler.add(parts[index], {}).value());
        }
        CHECK(result == joined);
    }
}

}  // namespace
}  // namespace vpn::test
