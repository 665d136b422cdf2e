#include <doctest/doctest.h>

#include "core/data/framing/compression.hpp"
#include "core/data/framing/fragments.hpp"
#include "core/data/notice.hpp"
#include "core/data/path.hpp"
#include "core/packet/ip_packet.hpp"
#include "tests/unit/support/data_plane.hpp"

namespace vpn::test {
namespace {

constexpr std::array every_framing{Framing::none, Framing::lzo_stub, Framing::lzo,   Framing::stub,
                                   Framing::lz4,  Framing::stub_v2,  Framing::lz4_v2};

bool really_compresses(Framing framing) {
    return framing == Framing::lz4 || framing == Framing::lz4_v2 || (framing == Framing::lzo && lzo_available());
}

Buffer framed_as(Framing framing, Bytes packet, bool compress) {
    Buffer room(packet.size() + max_framing_size);
    std::copy(packet.begin(), packet.end(), &room[framing_headroom(framing)]);
    room.resize(Compressor{}.frame(framing, compress, room));
    return room;
}

std::optional<Buffer> unframed_as(Framing framing, Buffer payload, std::size_t limit = 1600) {
    Compressor compressor;
    const auto packet = compressor.unframe(framing, payload, limit);
    return packet ? std::optional{to_buffer(*packet)} : std::nullopt;
}

std::optional<std::size_t> add_piece(Reassembler& reassembler, std::uint32_t word, std::size_t size, Instant now = {}) {
    Buffer payload;
    Writer{payload}.u32(word).bytes(Buffer(size, 7));
    const auto packet = reassembler.add(payload, now);
    return packet ? std::optional{packet->size()} : std::nullopt;
}

constexpr std::uint32_t piece_word(std::uint32_t index, std::uint32_t number = 0) {
    return 1 | number << 2 | index << 10;
}
constexpr std::uint32_t last_word(std::uint32_t index, std::uint32_t size, std::uint32_t number = 0) {
    return 2 | number << 2 | index << 10 | size / 4 << 15;
}

TEST_CASE("TCP frames are found however the stream is cut") {
    Packets packets;
    Buffer stream;
    for (const unsigned size : {1U, 300U, 2U, 1500U, 255U, 256U}) {
        Writer{stream}.u16(static_cast<std::uint16_t>(size)).bytes(packets.emplace_back(random_payload(size, size)));
    }
    for (const std::size_t chunk : {1U, 2U, 3U, 301U, 5000U}) {
        TcpDeframer deframer{1500};
        Packets found;
        for (std::size_t at = 0; at < stream.size(); at += chunk) {
            Buffer buffer(1502);
            buffer.resize(deframer.restore(buffer));
            Writer{buffer}.bytes(Bytes{stream}.subspan(at, std::min(chunk, stream.size() - at)));
            for (MutableBytes frames = deframer.take_frames(buffer).value(); !frames.empty();) {
                found.push_back(to_buffer(pop_frame(frames)));
            }
        }
        CHECK(found == packets);
    }
}

TEST_CASE("a TCP length of zero or above the limit is refused before its packet comes") {
    for (Buffer stream : {Buffer{0, 1, 9, 0, 0}, Buffer{0x05, 0xdd}})
        CHECK_FALSE(TcpDeframer{1500}.take_frames(stream));
    Buffer cut_short{0, 2, 9};
    MutableBytes frames = cut_short;
    CHECK(pop_frame(frames).empty());
    CHECK(frames.empty());
}

TEST_CASE("a control packet gets a prefix on TCP only, and an empty one is not sent") {
    DataPlane plane;
    CHECK(send_packet(plane, tcp_path(), bytes_of("tcp")).dropped == 0);
    CHECK(send_packet(plane, udp_path(), bytes_of("udp")).dropped == 0);
    CHECK(send_packet(plane, udp_path(), {}).dropped == 1);
    CHECK(plane.read_batch({}) == Packets{to_buffer(bytes_of("tcp")), to_buffer(bytes_of("udp"))});
}

TEST_CASE("every framing gives back any packet, even one that starts like a marker") {
    for (const Framing framing : every_framing) {
        for (const int first : {0x45, 0x50, 0x66, 0x69, 0xfa, 0xfb}) {
            for (Buffer packet : {Buffer(2), Buffer(1500, 'a'), random_payload(1500)}) {
                packet[0] = static_cast<std::uint8_t>(first);
                CHECK(unframed_as(framing, framed_as(framing, packet, false)) == packet);
                CHECK(unframed_as(framing, framed_as(framing, packet, true)) == packet);
            }
        }
    }
}

TEST_CASE("unless compression is allowed, a packet's size says nothing of its content") {
    const Buffer text = PacketSpec{.payload = Buffer(1000, 'a')}.build();
    const Buffer noise = PacketSpec{.payload = random_payload(1000)}.build();
    for (const Framing framing : every_framing) {
        DataPlanePair plain{{.framing = framing}};
        DataPlanePair compressing{{.framing = framing, .compress = true}, {.framing = framing}};
        const std::size_t full = plain.near.send_inner(noise).at(0).size();
        CHECK(plain.near.send_inner(text).at(0).size() == full);
        CHECK(compressing.near.send_inner(noise).at(0).size() == full);
        CHECK((compressing.near.send_inner(text).at(0).size() < full / 4) == really_compresses(framing));
        CHECK(compressing.carry(text) == Packets{text});
    }
}

TEST_CASE("decompression is bounded, and refuses damaged data") {
    for (const Framing framing : every_framing) {
        if (!really_compresses(framing)) continue;
        const Buffer framed = framed_as(framing, Buffer(1600, 'a'), true);
        CHECK(unframed_as(framing, framed, 1600));
        CHECK_FALSE(unframed_as(framing, framed, 1599));
        CHECK_FALSE(unframed_as(framing, to_buffer(Bytes{framed}.first(framed.size() - 3))));

        DataPlanePair pair{{.framing = framing, .compress = true}};
        CHECK(pair.carry(PacketSpec{.payload = Buffer(60000)}.build()).empty());
        CHECK(pair.far.dropped(Drop::bad_framing) == 1);
    }
}

TEST_CASE("a stub never decompresses, and a bare marker is no packet") {
    const Buffer text(500, 'a');
    CHECK_FALSE(unframed_as(Framing::stub, framed_as(Framing::lz4, text, true)));
    CHECK_FALSE(unframed_as(Framing::stub_v2, framed_as(Framing::lz4_v2, text, true)));
    if (lzo_available()) CHECK_FALSE(unframed_as(Framing::lzo_stub, framed_as(Framing::lzo, text, true)));
    CHECK_FALSE(unframed_as(Framing::lz4_v2, {0x50}));
    CHECK_FALSE(unframed_as(Framing::lz4_v2, {0x50, 2, 0}));
    CHECK_FALSE(unframed_as(Framing::stub, {0xfb}));
    CHECK_FALSE(unframed_as(Framing::lzo, {}));
}

TEST_CASE("ends that disagree on framing deliver nothing and say so, once a second") {
    const std::vector<PeerOptions> choices{
        {}, {.framing = Framing::lzo_stub}, {.framing = Framing::stub}, {.fragment = {1300}}};
    for (const PeerOptions& near : choices) {
        for (const PeerOptions& far : choices) {
            if (&near == &far) continue;
            DataPlanePair pair{near, far};
            pair.far.receive(pair.near.send_payload(*pair.near_peer, ping_message));
            CHECK(pair.far.take_notices(Notice::Kind::framing_mismatch).size() == 1);
            CHECK(pair.carry(PacketSpec{}.build()).empty());
            CHECK(pair.far.take_notices(Notice::Kind::framing_mismatch).empty());
        }
    }
}

TEST_CASE("packets that were joined or decompressed in one batch do not overwrite each other") {
    DataPlanePair pair{{.framing = Framing::lz4_v2, .compress = true, .fragment = {200}}};
    Packets packets;
    Packets reads;
    for (unsigned index = 0; index < 40; ++index) {
        const Buffer payload =
            index % 2 == 0 ? Buffer(900, static_cast<std::uint8_t>(index)) : random_payload(900, index);
        reads.push_back(as_read(packets.emplace_back(PacketSpec{.payload = payload}.build())));
    }
    pair.far.receive(pair.near.read_batch(reads));
    CHECK(pair.far.take_delivered() == packets);
}

TEST_CASE("fragments keep within the limit and are joined in any order") {
    Random random{1};
    for (const char* cipher : {"AES-256-GCM", "AES-256-CBC"}) {
        DataPlanePair pair{
            {.cipher = cipher, .framing = Framing::lzo_stub, .fragment = {300, SizeLimit::Of::outer_packet}}};
        for (unsigned size = 0; size < 1460; size += 5) {
            const Buffer packet = PacketSpec{.payload = random_payload(size, size)}.build();
            Packets pieces = pair.near.send_inner(packet);
            for (const Buffer& piece : pieces) REQUIRE(piece.size() <= 300 - 28);
            std::shuffle(pieces.begin(), pieces.end(), random);
            pair.far.receive(pieces);
            REQUIRE(pair.far.take_delivered() == Packets{packet});
        }
    }
}

TEST_CASE("a fragment limit that leaves too little room drops the packet") {
    for (const std::size_t limit : {1U, 21U, 25U, 28U, 60U}) {
        DataPlanePair pair{{.fragment = {limit}}};
        CHECK(pair.near.send_inner(PacketSpec{.payload = Buffer(1400)}.build()).empty());
        CHECK(pair.near.dropped(Drop::too_big) == 1);
    }
}

TEST_CASE("malformed pieces are refused") {
    Reassembler reassembler{1600};
    CHECK_FALSE(add_piece(reassembler, 3, 100));
    CHECK_FALSE(add_piece(reassembler, 1 << 2, 100));
    CHECK_FALSE(add_piece(reassembler, piece_word(0), 0));
    CHECK_FALSE(add_piece(reassembler, piece_word(0), 101));
    CHECK_FALSE(add_piece(reassembler, piece_word(16), 100));
    CHECK_FALSE(add_piece(reassembler, last_word(1, 0), 4));
    CHECK_FALSE(add_piece(reassembler, last_word(1, 100), 101));
    CHECK_FALSE(add_piece(reassembler, last_word(31, 65532), 1));
    CHECK(add_piece(reassembler, last_word(1, 100), 1) == 0);
    CHECK_FALSE(add_piece(reassembler, last_word(1, 100), 1));
    CHECK_FALSE(add_piece(reassembler, last_word(2, 100), 1));
    CHECK(add_piece(reassembler, piece_word(0), 100) == 101);
}

TEST_CASE("pieces of another packet, another size or another time are not joined") {
    Reassembler reassembler{1600};
    CHECK(add_piece(reassembler, piece_word(0, 1), 100) == 0);
    CHECK(add_piece(reassembler, last_word(1, 100, 9), 50) == 0);
    CHECK(add_piece(reassembler, piece_word(0, 9), 104) == 0);
    CHECK(add_piece(reassembler, last_word(1, 104, 9), 50, Instant{10s}) == 0);
    CHECK(add_piece(reassembler, piece_word(0, 10), 104, Instant{11s}) == 0);
    CHECK(add_piece(reassembler, piece_word(0, 9), 104, Instant{19s}) == 154);
}

TEST_CASE("mssfix gives the values that OpenVPN does") {
    const auto mss_under = [](PeerOptions options, SizeLimit limit, const Path& path = udp_path()) {
        options.mssfix = limit;
        DataPlanePair pair{options, path};
        return mss_of(pair.carry(syn_with_mss(1460).build()).at(0));
    };
    constexpr SizeLimit usual{1492, SizeLimit::Of::outer_packet};
    constexpr WireFormat classic = WireFormat::static_key;
    CHECK(mss_under({.peer_id = 0}, usual) == 1400);
    CHECK(mss_under({.peer_id = 0, .epoch_format = true}, usual) == 1396);
    CHECK(mss_under({.cipher = "AES-256-CBC", .peer_id = 0}, usual) == 1379);
    CHECK(mss_under({.format = classic, .cipher = "AES-256-CBC", .digest = "SHA256"}, usual) == 1359);
    CHECK(mss_under({.format = classic, .cipher = "none", .digest = "none"}, usual) == 1416);
    CHECK(mss_under({.peer_id = 0}, usual, tcp_path()) == 1386);
    CHECK(mss_under({.peer_id = 0}, usual, {1, Transport::udp, Endpoint::parse("[2001:db8::1]:1194").value()}) == 1380);
    CHECK(mss_under({.peer_id = 0, .framing = Framing::stub, .fragment = {1600}}, usual) == 1395);
    CHECK(mss_under({.peer_id = 0}, {1450}) == 1386);
    CHECK(mss_under({.framing = Framing::stub}, {1300, SizeLimit::Of::inner_packet}) == 1260);
    CHECK(mss_under({}, {}) == 1460);
    CHECK(mss_under({.cipher = "AES-256-CBC"}, {1, SizeLimit::Of::outer_packet}) == 48);
    CHECK(largest_inner_packet({.peer_id = 0}, 1472) == 1448);
    CHECK(largest_inner_packet({.peer_id = 0}, 10) == 0);
}

TEST_CASE("the clamp works both ways, on unfinished checksums too, and follows the path's MTU") {
    DataPlanePair pair{{.peer_id = 0, .mssfix = {1492, SizeLimit::Of::outer_packet}}, {.peer_id = 0}};
    const auto mss_now = [&] {
        pair.far.receive(pair.near.read_batch({syn_with_mss(1460).offloaded()}));
        const Buffer syn = pair.far.take_delivered().at(0);
        CHECK(syn == syn_with_mss(mss_of(syn)).build());
        return mss_of(syn);
    };
    pair.near.receive(pair.far.send_inner(syn_with_mss(1440, false).build()));
    CHECK(pair.near.take_delivered() == Packets{syn_with_mss(1380, false).build()});

    pair.near.send_result.path_mtu = 1300;
    CHECK(mss_now() == 1400);
    pair.near.send_result = {};
    CHECK(mss_now() == 1208);
    pair.near_peer->set_path_mtu(1400);
    CHECK(mss_now() == 1208);
    pair.near.now += 10min;
    CHECK(mss_now() == 1308);
    pair.near_peer->set_path_mtu(0);

    pair.near.send_result.path_mtu = 68;
    CHECK(mss_now() == 1400);
    pair.near.send_result = {};
    CHECK(mss_now() == 484);
    pair.near_peer->set_path(udp_path(2));
    CHECK(mss_now() == 1400);
}

TEST_CASE("the far end of a flow is told of a path that has shrunk under it") {
    DataPlanePair pair{{.peer_id = 0, .mssfix = {1492, SizeLimit::Of::outer_packet}}, {.peer_id = 0}};
    const auto warnings_at = [&](std::size_t mtu) {
        pair.near_peer->set_path_mtu(mtu);
        pair.near_peer->warn_tcp_senders(pair.near, pair.near.now);
        pair.far.receive(pair.near.read_batch({}));
        return pair.far.take_delivered();
    };
    PacketSpec flow;
    SUBCASE("IPv4") {}
    SUBCASE("IPv6") {
        flow = {"fd00::2", "fd00::1"};
    }
    pair.near_peer->set_path_mtu(1420);
    pair.carry(syn_with_mss(1460).build());
    pair.carry(flow.build());
    CHECK(warnings_at(1420).empty());

    Packets warnings = warnings_at(1360);
    REQUIRE(warnings.size() == 1);
    const IpPacket warning = IpPacket::parse(warnings[0]).value();
    CHECK(warning.source().to_string() == flow.source);
    CHECK(warning.destination().to_string() == flow.destination);
    CHECK(load16(warning.payload().data()) == (flow.is_v4() ? 0x0304 : 0x0200));
    CHECK(load32(&warning.payload()[4]) == 1308);

    Buffer checked = to_buffer(warning.payload());
    if (!flow.is_v4()) Writer{checked}.bytes(warning.addresses()).u16(56).u16(icmpv6::protocol);
    CHECK(plain_sum(checked) == 0xffff);
    Buffer lost = PacketSpec{.source = flow.destination,
                             .destination = flow.source,
                             .source_port = flow.destination_port,
                             .destination_port = flow.source_port,
                             .sequence = flow.acknowledged}
                      .build();
    const IpPacket quoted = IpPacket::parse(lost).value();
    Buffer expected = to_buffer(quoted.addresses());
    Writer{expected}.bytes(quoted.payload().first(8));
    CHECK(to_buffer(warning.payload().last(expected.size())) == expected);
}

}  // namespace
}  // namespace vpn::test
