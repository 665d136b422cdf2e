#include <doctest/doctest.h>

#include "core/line/blocks.hpp"
#include "core/line/flow_queue.hpp"
#include "core/line/meter.hpp"
#include "crypto/encoding.hpp"
#include "tests/unit/support/data_plane.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

constexpr Instant line_start{1h};

/// The messages of one block, sources first.
Packets encode_block(line::BlockWriter& writer, const Packets& packets, double loss = 0.2) {
    Packets messages;
    for (const Buffer& packet : packets)
        line::serialize(writer.add(packet, {loss}, line_start), messages.emplace_back());
    writer.close([&](const line::Repair& repair) { line::serialize(repair, messages.emplace_back()); });
    return messages;
}

Packets read_block_messages(line::BlockReader& reader, const Packets& messages) {
    Packets out;
    for (const Buffer& bytes : messages) {
        const line::Message message = line::parse(bytes).value();
        if (const auto* source = std::get_if<line::Source>(&message)) reader.add(*source, line_start + 20ms, out);
        if (const auto* repair = std::get_if<line::Repair>(&message)) reader.add(*repair, line_start + 20ms, out);
    }
    return out;
}

line::FlowQueue::Packet queued(const PacketSpec& spec, Instant arrived = line_start) {
    line::FlowQueue::Packet packet{spec.build(), std::nullopt, arrived};
    packet.ip = IpPacket::parse(packet.bytes);
    return packet;
}

}  // namespace

TEST_CASE("line messages are the bytes that the manual gives") {
    const auto hex_of = [](const line::Message& message) {
        Buffer bytes;
        line::serialize(message, bytes);
        Buffer again;
        line::serialize(line::parse(bytes).value(), again);
        CHECK(again == bytes);
        return crypto::to_hex(bytes);
    };
    CHECK(hex_of(line::Report{Wish::on, Wish::off, 0x01020304}) == "1d810901020304");
    CHECK(hex_of(line::Report{.sent = 1, .echo = line::Echo{2, 3, {4, 5, 6, 7}}}) ==
          "1d811000000001000000020000000300000004000000050000000600000007");
    CHECK(hex_of(line::Source{9, Buffer{0x45}}) == "1d800000000945");
    CHECK(hex_of(line::Literal{Buffer{0x1d, 0}}) == "1d821d00");

    line::BlockWriter writer;
    const Packets block = encode_block(writer, {{0x01}, {0x02, 0x03}});
    CHECK(crypto::to_hex(block.at(2)) == "1d000000000002008888e1");
    CHECK(crypto::to_hex(block.at(3)) == "1d0100000000020033335a");
}

TEST_CASE("line messages that are cut short or out of bounds are refused") {
    const auto repair = [](std::uint8_t row, std::uint8_t count, std::size_t size) {
        Buffer bytes;
        line::serialize(line::Repair{0, count, row, Buffer(size)}, bytes);
        return bytes;
    };
    CHECK(line::parse(repair(31, 64, 2050)));
    Buffer too_long;
    line::serialize(line::Source{0, Buffer(2049)}, too_long);
    for (const Buffer& bad : {repair(32, 1, 10), repair(0, 0, 10), repair(0, 65, 10), repair(0, 1, 2), repair(0, 1, 0),
                              repair(0, 1, 2051), too_long, Buffer{0x1d}, Buffer{0x1d, 0x82}, Buffer{0x1d, 0x83, 0},
                              Buffer{0x1d, 0x80, 0, 0, 0, 0}, Buffer{0x1d, 0x81, 0x10, 0, 0, 0, 0}}) {
        CHECK_FALSE(line::parse(bad));
    }
}

TEST_CASE("any packets of a block, as many as it has repairs, are recovered in order and once") {
    Random random{15};
    line::BlockWriter writer;
    line::BlockReader reader;
    for (int round = 0; round < 60; ++round) {
        Packets packets(1 + random() % line::max_block);
        for (Buffer& packet : packets) packet = random_payload(1 + random() % (round % 2 == 0 ? 20 : 300), random());
        Packets messages = encode_block(writer, packets);
        REQUIRE(messages.size() > packets.size());
        std::shuffle(messages.begin(), messages.end(), random);
        const Packets stragglers{messages.begin() + std::ssize(packets), messages.end()};
        messages.resize(packets.size());
        REQUIRE(read_block_messages(reader, messages) == packets);
        REQUIRE(read_block_messages(reader, stragglers).empty());
    }
}

TEST_CASE("packets wait behind a gap no longer than their patience, and the straggler still passes, once") {
    line::BlockWriter writer;
    line::BlockReader reader;
    const Packets messages = encode_block(writer, {{1}, {2}, {3}});
    CHECK(read_block_messages(reader, {messages[1], messages[2]}).empty());
    CHECK(reader.next_timeout() == line_start + 20ms);
    Packets out;
    reader.handle_timeout(line_start + 20ms, out);
    CHECK(out == Packets{{2}, {3}});
    CHECK(read_block_messages(reader, {messages[0], messages[0]}) == Packets{{1}});

    reader.handle_timeout(reader.next_timeout(), out);
    CHECK(reader.next_timeout() == never);
    CHECK(read_block_messages(reader, messages).empty());
}

TEST_CASE("no more than a window of packets is held behind a gap, and numbers may wrap") {
    line::BlockReader reader;
    Packets out;
    for (const std::uint32_t first : {0x70000000U, 0xe0000000U, 0xffffff80U}) {
        const std::size_t before = out.size();
        for (std::uint32_t index = 0; index < line::BlockReader::window; ++index) {
            reader.add(line::Source{first + index, Buffer{1}}, line_start, out);
        }
        CHECK(out.size() - before == line::BlockReader::window);
        reader.add(line::Source{first - 1, Buffer{1}}, line_start, out);
        CHECK(out.size() - before == line::BlockReader::window);
    }
}

TEST_CASE("repairs that disagree with their block recover nothing") {
    line::BlockReader reader;
    Packets out;
    reader.add(line::Source{0, Buffer(100)}, line_start, out);
    CHECK(reader.add(line::Repair{0, 2, 0, Buffer(50)}, line_start, out) == 0);
    CHECK(reader.add(line::Repair{1, 2, 0, Buffer(50, 1)}, line_start, out) == 0);
    CHECK(reader.add(line::Repair{1, 2, 1, Buffer(60, 1)}, line_start, out) == 0);
    CHECK(reader.add(line::Repair{1, 3, 1, Buffer(50, 1)}, line_start, out) == 0);
    CHECK(reader.add(line::Repair{9, 1, 0, Buffer(50, 0xff)}, line_start, out) == 0);
    CHECK(out.size() == 1);
}

TEST_CASE("a packet is summed for one block only") {
    line::BlockWriter first, second;
    line::BlockReader reader;
    const Packets pair = encode_block(first, {{1}, {2}});
    const Packets triple = encode_block(second, {{1}, {2}, {3}});
    CHECK(read_block_messages(reader, {pair[0], pair[2]}).size() == 2);
    CHECK(read_block_messages(reader, {triple[3]}).empty());
}

TEST_CASE("a packet that still waits is not forgotten, though a slower worker's clock says that all is over") {
    line::BlockReader reader;
    Packets out;
    reader.add(line::Source{2, Buffer{2}}, line_start + 5s, out);
    reader.add(line::Source{3, Buffer{3}}, line_start, out);
    reader.handle_timeout(line_start + 2s, out);
    reader.handle_timeout(line_start + 5s, out);
    CHECK(out == Packets{{2}, {3}});
}

TEST_CASE("redundancy grows with the loss and its bursts, and shrinks on a full line") {
    // The binomial tails, worked out apart: more than 6 of 70 at 1% is 7e-6, and more than 5 of 69 is 7e-5.
    CHECK(line::Redundancy{0.01}.repairs_for(64) == 6);
    CHECK(line::Redundancy{0.05}.repairs_for(1) == 2);
    CHECK(line::Redundancy{0.01, 0.5}.repairs_for(64) > 10);
    CHECK(line::Redundancy{.loss = 0.01, .window = 4}.repairs_for(1) == 0);
    CHECK(line::Redundancy{0.25, 0.9}.repairs_for(64) == line::max_repairs);
}

TEST_CASE("an echo that is old, from the future or held longer than it was away is refused") {
    line::Meter meter;
    const line::Stamp sent = line::stamp_of(line_start);
    CHECK_FALSE(meter.add({sent + 1000, 5000}, 5000, line_start));
    CHECK_FALSE(meter.add({sent, 5000}, 4000, line_start + 50ms));
    CHECK_FALSE(meter.add({sent, 5000}, 65'000, line_start + 50ms));
    CHECK_FALSE(meter.add({sent, 5000}, 5000, line_start + 11s));
    CHECK_FALSE(meter.round_trip());
    CHECK(meter.add({sent, 5000}, 15'000, line_start + 50ms));
    CHECK_FALSE(meter.add({sent, 5000}, 15'000, line_start + 90ms));
    CHECK(meter.round_trip() == 40ms);
}

TEST_CASE("a peer whose clock runs away is measured anew") {
    line::Meter meter;
    const auto add = [&](Duration later, Duration gained) {
        const line::Stamp arrived = line::stamp_of(line_start + later + gained);
        return meter.add({line::stamp_of(line_start + later), arrived}, arrived, line_start + later + 40ms);
    };
    CHECK(add(0s, 25min));
    CHECK(add(1s, 50min));
    CHECK_FALSE(add(2s, 75min));
    CHECK(add(3s, 75min));
    CHECK(meter.reading().queue == 0s);
}

TEST_CASE("a flow that has just begun goes before one that has a backlog") {
    line::FlowQueue queue;
    for (int index = 0; index < 20; ++index) queue.push(queued({.payload = Buffer(1400)}), {});
    for (int index = 0; index < 3; ++index) queue.pop({}, line_start);
    // Of several, since one in a thousand shares the transfer's bucket.
    for (const std::uint16_t port : {1, 2, 3}) queue.push(queued({.source_port = port}), {});
    CHECK(queue.pop({}, line_start).bytes.size() == 40);
}

TEST_CASE("a flow that keeps waiting is marked if it can read a mark, and loses packets if not") {
    for (const bool v4 : {true, false}) {
        for (const std::uint8_t ecn : {0, 1, 2}) {
            PacketSpec spec{.traffic_class = static_cast<std::uint8_t>(0xb8 | ecn), .payload = Buffer(1000)};
            if (!v4) std::tie(spec.source, spec.destination) = std::pair{"fd00::1", "fd00::2"};
            line::FlowQueue queue;
            for (int index = 0; index < 10; ++index) queue.push(queued(spec), {});
            CHECK(queue.pop({}, line_start + 10ms).bytes == spec.build());
            CHECK(queue.pop({}, line_start + 109ms).bytes == spec.build());
            if (ecn != 0) spec.traffic_class |= 3;
            CHECK(queue.pop({}, line_start + 110ms).bytes == spec.build());
            CHECK(queue.take_drops() == (ecn == 0 ? 1 : 0));
        }
    }
}

TEST_CASE("a full queue drops from the flow that fills it") {
    line::FlowQueue queue;
    for (const std::uint16_t port : {1, 2, 3}) queue.push(queued({.source_port = port}), {20'000});
    for (int index = 0; index < 100; ++index) queue.push(queued({.payload = Buffer(1000)}), {20'000});
    std::map<std::size_t, std::size_t> by_size;
    while (!queue.empty()) ++by_size[queue.pop({}, line_start).bytes.size()];
    CHECK(by_size[40] >= 2);
    CHECK(by_size[1040] < 20);
    CHECK(by_size[40] + by_size[1040] + queue.take_drops() == 103);
}

TEST_CASE("flows that have run dry count as memory, until the queue is trimmed") {
    line::FlowQueue queue;
    for (std::uint16_t port = 1; port <= 1000; ++port) queue.push(queued({.source_port = port}), {});
    while (!queue.empty()) queue.pop({}, line_start);
    queue.push(queued({}), {});
    CHECK(queue.memory() > 20'000);
    queue.trim(1000);
    CHECK(queue.memory() < 1000);
    CHECK(queue.pop({}, line_start).bytes.size() == 40);
}

TEST_CASE("a peer that did not ask is sent no line message, and its own are not taken") {
    DataPlanePair pair;
    const Buffer packet = PacketSpec{}.build();
    CHECK(pair.near.send_inner(packet).size() == 1);
    Buffer source;
    CHECK(pair.far.receive(pair.near.send_payload(*pair.near_peer, line::serialize(line::Source{0, packet}, source)))
              .empty());
    CHECK(pair.far.take_delivered().empty());
    CHECK(pair.far.dropped(Drop::bad_framing) == 1);
}

TEST_CASE("with any peer, the loss on the way in is known from packet ids") {
    DataPlanePair pair;
    CHECK_FALSE(pair.far_peer->line_stats().loss_in);
    Packets sent = pair.near.read_batch(Packets(10, as_read(PacketSpec{}.build())));
    pair.far.receive({sent[0], sent[1], sent[5], sent[9], sent[9], sent[2]});
    const LineStats stats = pair.far_peer->line_stats();
    CHECK(stats.loss_in == 0.5);
    CHECK_FALSE(stats.loss_out);
}

TEST_CASE("an Ethernet frame that starts like a line message arrives as the frame that it is") {
    DataPlanePair pair{{.line_reports = true}};
    for (DataPlane* plane : {&pair.near, &pair.far}) plane->switchboard.set_options({.tap = true});
    Buffer frame{0x1d, 0x81};
    frame.resize(60);
    CHECK(pair.carry(frame) == Packets{frame});
}

TEST_CASE("a repair fits wherever the TCP packets that it covers do") {
    const auto mss_with = [](Wish repair) {
        DataPlanePair pair{{.mssfix = {1400}, .line_reports = true, .line = {repair}}};
        return mss_of(pair.carry(syn_with_mss(1460).build()).at(0));
    };
    CHECK(mss_with(Wish::off) - mss_with(Wish::unsaid) == line::repair_overhead);
}

TEST_CASE("a peer that has gone leaves no alarm that could ring for it") {
    DataPlanePair pair{{.line = {.rate_limit = 1000}}};
    CHECK(pair.near.read_batch(Packets(5, as_read(PacketSpec{}.build()))).size() == 1);
    pair.near.now = pair.near.forwarder.next_timeout();
    CHECK(pair.near.handle_timeout().size() == 1);
    pair.near.switchboard.remove_peer(*std::exchange(pair.near_peer, nullptr));
    pair.near.now += 1h;
    CHECK(pair.near.handle_timeout().empty());
    CHECK(pair.near.forwarder.next_timeout() == never);
}
