#include "core/packet/merger.hpp"

#include <doctest/doctest.h>

#include <functional>
#include <map>

#include "tests/unit/support/packets.hpp"

namespace vpn::test {
namespace {

void merge_into(RecordingDevice& device, Merger& merger, Packets packets) {
    device.writes.clear();
    device.packets.clear();
    for (Buffer& packet : packets) merger.add(IpPacket::parse(packet).value());
    merger.flush();
}

RecordingDevice merged(const Packets& packets, Merging merging = {true, true}) {
    RecordingDevice device;
    Merger merger{device};
    merger.set_merging(merging);
    merge_into(device, merger, packets);
    return device;
}

/// How many writes it takes for two consecutive segments, after a change to the second, or to both.
std::size_t writes_for_pair(PacketSpec spec, const std::function<void(PacketSpec&)>& change, bool both = false) {
    spec.payload = random_payload(100);
    if (both) change(spec);
    const Buffer first = spec.build();
    spec.sequence += static_cast<std::uint32_t>(spec.payload.size());
    if (spec.is_v4()) ++spec.id;
    if (!both) change(spec);
    const Packets packets{first, spec.build()};
    const RecordingDevice device = merged(packets);
    CHECK(device.packets == packets);
    return device.writes.size();
}

TEST_CASE("merging a flow's segments gives back the packet that they were cut from") {
    for (unsigned seed = 1; seed <= 200; ++seed) {
        CAPTURE(seed);
        Random random{seed};
        const PacketSpec spec = random_flow(random);
        const std::size_t size = 100 + random() % 1400;
        const Buffer expected = spec.payload.size() > size ? spec.offloaded(size) : as_read(spec.build());
        REQUIRE(merged(spec.segments(size)).writes == Packets{expected});
    }
}

TEST_CASE("flows that are mixed, damaged, reordered and repeated each come out as they went in") {
    const auto by_flow = [](const Packets& packets) {
        std::map<std::uint16_t, Packets> flows;
        for (Buffer packet : packets) flows[load16(IpPacket::parse(packet).value().payload().data())].push_back(packet);
        return flows;
    };
    std::size_t writes_saved = 0;
    for (unsigned seed = 1; seed <= 20; ++seed) {
        CAPTURE(seed);
        Random random{seed};
        std::vector<Packets> flows(seed);
        for (auto& flow : flows) flow = random_flow(random).segments(100 + random() % 200);
        std::vector<std::size_t> places(flows.size());
        Packets packets;
        for (int turn = 0; turn < 400; ++turn) {
            const std::size_t flow = random() % flows.size();
            if (random() % 10 == 0) places[flow] += random() % 100;
            packets.push_back(flows[flow][places[flow]++ % flows[flow].size()]);
            if (random() % 20 == 0) packets.back().back() ^= 1;
        }
        const RecordingDevice device = merged(packets);
        // With DF set the ids are numbered afresh, but contiguous segments had those numbers already.
        const auto expected = by_flow(packets);
        for (const auto& [port, flow] : by_flow(device.packets)) {
            REQUIRE(flow.size() == expected.at(port).size());
            for (std::size_t index = 0; index < flow.size(); ++index) {
                Buffer got = flow[index];
                Buffer sent = expected.at(port)[index];
                if (sent[0] == 0x45 && sent[ipv4::fragment] != 0 && sent[ipv4::protocol] == udp::protocol) {
                    for (const std::size_t field : {ipv4::id, ipv4::checksum})
                        store16(&got[field], load16(&sent[field]));
                }
                REQUIRE(got == sent);
            }
        }
        REQUIRE(device.packets.size() == packets.size());
        writes_saved += packets.size() - device.writes.size();
    }
    CHECK(writes_saved > 2000);
}

TEST_CASE("segments that differ in any field that splitting repeats are not merged") {
    for (PacketSpec spec : {PacketSpec{.fragment = 0}, PacketSpec{.source = "fd00::2", .destination = "fd00::1"}}) {
        spec.tcp_options = {1, 1, 1, 1, 1, 1, 1, 1};
        REQUIRE(writes_for_pair(spec, [](PacketSpec&) {}) == 1);
        const std::vector<std::function<void(PacketSpec&)>> changes{
            [](PacketSpec& next) { next.source.back() = '9'; },
            [](PacketSpec& next) { next.destination.back() = '9'; },
            [](PacketSpec& next) { ++next.source_port; },
            [](PacketSpec& next) { ++next.destination_port; },
            [](PacketSpec& next) { next.protocol = udp::protocol; },
            [](PacketSpec& next) { next.traffic_class = 3; },
            [](PacketSpec& next) { --next.ttl; },
            [](PacketSpec& next) { ++next.id; },
            [](PacketSpec& next) { ++next.sequence; },
            [](PacketSpec& next) { ++next.acknowledged; },
            [](PacketSpec& next) { ++next.window; },
            [](PacketSpec& next) { next.flags |= tcp::fin; },
            [](PacketSpec& next) { next.flags |= tcp::cwr; },
            [](PacketSpec& next) { next.tcp_options.back() = 0; },
            [](PacketSpec& next) { next.tcp_options.clear(); },
            [](PacketSpec& next) { next.payload.push_back(0); },
            [](PacketSpec& next) { next.payload.clear(); },
        };
        for (std::size_t index = 0; index < changes.size(); ++index) {
            CAPTURE(index);
            CHECK(writes_for_pair(spec, changes[index]) == 2);
        }
    }
    CHECK(writes_for_pair({}, [](PacketSpec& next) { next.fragment = 0; }) == 2);
}

TEST_CASE("fragments, IP options, extension headers and pushed segments start no merge") {
    CHECK(writes_for_pair(
              {}, [](PacketSpec& spec) { spec.fragment = ipv4::more_fragments; }, true) == 2);
    CHECK(writes_for_pair(
              {}, [](PacketSpec& spec) { spec.fragment = 0x0100; }, true) == 2);
    CHECK(writes_for_pair(
              {}, [](PacketSpec& spec) { spec.ip_options = Buffer(4, 1); }, true) == 2);
    CHECK(writes_for_pair(
              {"fd00::2", "fd00::1"}, [](PacketSpec& spec) { spec.ip_options = Buffer(6); }, true) == 2);
    CHECK(writes_for_pair(
              {}, [](PacketSpec& spec) { spec.flags |= tcp::psh; }, true) == 2);
    CHECK(writes_for_pair(
              {}, [](PacketSpec& spec) { spec.flags |= tcp::syn; }, true) == 2);
}

TEST_CASE("a segment with a wrong or absent checksum is written alone, for the kernel to judge") {
    for (const std::uint8_t protocol : {tcp::protocol, udp::protocol}) {
        for (const std::size_t damaged : {0U, 1U}) {
            for (const std::size_t at : {ipv4::checksum, std::size_t{60}}) {
                auto packets = PacketSpec{.protocol = protocol, .payload = random_payload(200)}.segments(100);
                packets[damaged][at] ^= 1;
                CHECK(merged(packets).writes == Packets{as_read(packets[0]), as_read(packets[1])});
            }
        }
    }
    // Even where zero happens to be the right sum.
    PacketSpec spec{.protocol = udp::protocol, .payload = Buffer(2)};
    store16(spec.payload.data(), load16(&spec.build()[ipv4::header_size + udp::checksum]));
    Buffer unchecked = spec.build();
    store16(&unchecked[ipv4::header_size + udp::checksum], 0);
    CHECK(merged({unchecked, unchecked}).writes.size() == 2);
}

TEST_CASE("no segment overtakes a packet that might be of its flow") {
    const auto segments = PacketSpec{.payload = random_payload(200)}.segments(100);
    for (const PacketSpec& between : {PacketSpec{}, PacketSpec{.ip_options = Buffer(4, 1)}}) {
        const Packets packets{segments[0], between.build(), segments[1]};
        CHECK(merged(packets).packets == packets);
    }
    CHECK(merged({segments[0], PacketSpec{.source_port = 1}.build(), segments[1]}).writes.size() == 2);
}

TEST_CASE("a merged packet stops at 64 segments and at the largest IP length") {
    const auto tiny = PacketSpec{.protocol = udp::protocol, .payload = random_payload(6400)}.segments(10);
    const RecordingDevice many = merged(tiny);
    CHECK(many.writes.size() == 10);
    CHECK(many.packets == tiny);

    const auto large = PacketSpec{.payload = random_payload(65496)}.segments(4000);
    CHECK(merged(large).writes.size() == 2);
    CHECK(merged(large).packets == large);
    CHECK(merged(PacketSpec{.payload = random_payload(65495)}.segments(4000)).writes.size() == 1);
}

constexpr Merging only_acks{.acks = true};

PacketSpec timestamped_ack(bool v4 = true) {
    PacketSpec spec = v4 ? PacketSpec{} : PacketSpec{.source = "fd00::2", .destination = "fd00::1"};
    spec.tcp_options = {1, 1, 8, 10, 0, 0, 0, 1, 0, 0, 0, 2};
    return spec;
}

TEST_CASE("of a flow's bare acknowledgements, the last and every sixteenth are written") {
    for (PacketSpec spec : {PacketSpec{}, timestamped_ack(), timestamped_ack(false)}) {
        spec.acknowledged = 0xffff'0000;
        Packets acks;
        for (int count = 0; count < 40; ++count, spec.acknowledged += 2800, ++spec.window) acks.push_back(spec.build());
        CHECK(merged(acks, only_acks).packets == Packets{acks[15], acks[31], acks[39]});
        CHECK(merged(acks).packets == acks);
    }
}

TEST_CASE("an acknowledgement with more to say is neither dropped nor takes another's place") {
    const std::vector<std::function<void(PacketSpec&)>> changes{
        [](PacketSpec& ack) { ack.flags |= 0x40; },  // ECN's echo
        [](PacketSpec& ack) { ack.flags |= tcp::fin; },
        [](PacketSpec& ack) { ack.flags |= tcp::syn; },
        [](PacketSpec& ack) { ack.payload = {1}; },
        [](PacketSpec& ack) { ack.tcp_options[2] = 5; },  // a SACK block
        [](PacketSpec& ack) { ack.tcp_options.resize(24, 1); },
        [](PacketSpec& ack) { ack.traffic_class = 3; },
        [](PacketSpec& ack) { ++ack.sequence; },
        [](PacketSpec& ack) { ++ack.source_port; },
    };
    for (std::size_t index = 0; index < changes.size(); ++index) {
        for (const std::size_t changed : {0, 1}) {
            CAPTURE(index);
            std::array specs{timestamped_ack(), timestamped_ack()};
            specs[1].acknowledged += 2800;
            changes[index](specs.at(changed));
            const Packets packets{specs[0].build(), specs[1].build()};
            CHECK(merged(packets, only_acks).packets == packets);
        }
    }
}

TEST_CASE("repeated, reordered and damaged acknowledgements are all written") {
    const auto ack = [](std::uint32_t number) { return PacketSpec{.acknowledged = number}.build(); };
    Buffer damaged = ack(9000);
    damaged.back() ^= 1;
    Buffer counts_ecn = ack(1000);
    counts_ecn[ipv4::header_size + tcp::data_offset] |= 1;
    for (const Packets& packets :
         {Packets(4, ack(2000)), Packets{ack(2000), ack(1000)}, Packets{ack(2000), damaged},
          Packets{counts_ecn, ack(2000)}, Packets{ack(1000), PacketSpec{.payload = {1}}.build(), ack(3000)}}) {
        CHECK(merged(packets, only_acks).packets == packets);
    }
    const Packets loss{ack(2000), ack(2000), ack(2000), ack(9000)};
    CHECK(merged(loss, only_acks).packets == Packets{ack(2000), ack(2000), ack(9000)});
}

TEST_CASE("only what the device accepts is merged") {
    const auto stream = PacketSpec{.payload = random_payload(300)}.segments(100);
    const auto datagrams = PacketSpec{.protocol = udp::protocol, .payload = random_payload(300)}.segments(100);
    CHECK(merged(stream, {.udp = true}).writes.size() == 3);
    CHECK(merged(datagrams, {.tcp = true}).writes.size() == 3);
}

TEST_CASE("when the device refuses a merged packet nothing is lost or repeated, and merging stops") {
    Packets packets = PacketSpec{.flags = tcp::ack | tcp::psh, .payload = random_payload(250)}.segments(100);
    packets.insert(packets.begin(), PacketSpec{.source_port = 1}.build());
    packets.push_back(PacketSpec{.source_port = 2}.build());
    RecordingDevice device;
    device.refuses_merged = true;
    Merger merger{device};
    merger.set_merging({true, true});
    merge_into(device, merger, packets);
    CHECK(device.packets == packets);
    CHECK(merger.merging() == Merging{});

    device.refuses_merged = false;
    merge_into(device, merger, packets);
    CHECK(device.writes.size() == packets.size());
}

}  // namespace
}  // namespace vpn::test
