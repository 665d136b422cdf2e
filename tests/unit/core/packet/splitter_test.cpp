#include <doctest/doctest.h>

#include <functional>

#include "tests/unit/support/packets.hpp"

namespace vpn::test {
namespace {

Buffer with_vnet_changed(Buffer read, const std::function<void(VnetHeader&)>& change) {
    VnetHeader header = VnetHeader::load(read.data());
    change(header);
    header.store(read.data());
    return read;
}

TEST_CASE("splitting gives the packets that the kernel would have made") {
    for (unsigned seed = 1; seed <= 200; ++seed) {
        CAPTURE(seed);
        Random random{seed};
        PacketSpec spec = random_flow(random);
        if (seed % 3 == 0) spec.flags |= tcp::fin | tcp::cwr;
        if (seed % 4 == 0) spec.ip_options = Buffer(spec.is_v4() ? 8 : 14, 1);
        const std::size_t segment_size = 100 + random() % 1400;
        REQUIRE(split_read(spec.offloaded(segment_size)) == spec.segments(segment_size));
        REQUIRE(split_read(spec.offloaded()) == Packets{spec.build()});
    }
}

TEST_CASE("TCP is cut to the path's size, whether or not the kernel left it to be cut") {
    for (unsigned seed = 1; seed <= 100; ++seed) {
        CAPTURE(seed);
        Random random{seed};
        PacketSpec spec = random_flow(random);
        spec.protocol = tcp::protocol;
        spec.payload = random_payload(1000 + random() % 3000, seed);
        if (seed % 3 == 0) spec.flags |= tcp::fin | tcp::cwr;
        const std::size_t room = 100 + random() % 800;
        const std::size_t largest = spec.build().size() - spec.payload.size() + room;
        for (const Buffer& read : {spec.offloaded(950), spec.offloaded(), as_read(spec.build())}) {
            REQUIRE(split_read(read, largest) == spec.segments(room));
        }
        REQUIRE(split_read(spec.offloaded(room - 1), largest) == spec.segments(room - 1));
        REQUIRE(split_read(spec.offloaded(), 0) == spec.segments(tcp::smallest_mss));
    }
}

TEST_CASE("what would change its meaning by being cut stays whole") {
    const Buffer payload = random_payload(1000);
    Buffer damaged = PacketSpec{.payload = payload}.build();
    damaged.back() ^= 1;
    for (const Buffer& packet :
         {damaged, PacketSpec{.protocol = udp::protocol, .payload = payload}.build(),
          PacketSpec{.fragment = ipv4::more_fragments, .payload = payload}.build(),
          PacketSpec{.flags = tcp::syn, .payload = payload}.build(),
          PacketSpec{.flags = tcp::ack | tcp::urg, .payload = payload}.build(), PacketSpec{}.build()}) {
        CHECK(split_read(as_read(packet), 30) == Packets{packet});
    }
}

TEST_CASE("one read may hold thousands of segments") {
    const PacketSpec spec{.payload = random_payload(60000)};
    const Packets packets = split_read(spec.offloaded(8));
    CHECK(packets.size() == 7500);
    CHECK(packets == spec.segments(8));
}

TEST_CASE("the splitter ignores the stated header size and the ECN bit") {
    const PacketSpec spec{.flags = tcp::ack | tcp::cwr, .payload = random_payload(3500)};
    const Buffer read = with_vnet_changed(spec.offloaded(1000), [](VnetHeader& header) {
        header.header_size = 3540;
        header.gso_type |= VnetHeader::gso_ecn;
    });
    CHECK(split_read(read) == spec.segments(1000));
}

TEST_CASE("a UDP checksum that comes to zero is sent as ones, and an absent one stays absent") {
    PacketSpec spec{.protocol = udp::protocol, .payload = Buffer(2)};
    constexpr std::size_t field = ipv4::header_size + udp::checksum;
    store16(spec.payload.data(), load16(&spec.build()[field]));
    CHECK(load16(&split_read(spec.offloaded()).at(0)[field]) == 0xffff);
    CHECK(load16(&split_read(spec.offloaded(2)).at(0)[field]) == 0xffff);

    Buffer unchecked = spec.build();
    store16(&unchecked[field], 0);
    CHECK(split_read(as_read(unchecked)) == Packets{unchecked});
}

TEST_CASE("a read whose header does not fit its packet yields nothing") {
    const Buffer good = PacketSpec{.payload = random_payload(300)}.offloaded(100);
    REQUIRE(split_read(good).size() == 3);
    const std::vector<std::function<void(VnetHeader&)>> faults{
        [](VnetHeader& header) { header.segment_size = 0; },
        [](VnetHeader& header) { header.flags = 0; },
        [](VnetHeader& header) { header.gso_type = 3; },
        [](VnetHeader& header) { header.gso_type = VnetHeader::gso_tcp6; },
        [](VnetHeader& header) { header.checksum_start = 8; },
        [](VnetHeader& header) { header.checksum_start = 330; },
        [](VnetHeader& header) { header.checksum_start = 0xffff; },
        [](VnetHeader& header) { header = {VnetHeader::needs_checksum, VnetHeader::gso_udp, 0, 100, 336, 6}; },
        [](VnetHeader& header) { header = {VnetHeader::needs_checksum, VnetHeader::gso_none, 0, 0, 20, 319}; },
    };
    for (const auto& fault : faults) CHECK(split_read(with_vnet_changed(good, fault)).empty());
    for (std::size_t size = 0; size < good.size(); ++size)
        CHECK(split_read(to_buffer(Bytes{good}.first(size))).empty());

    Buffer short_tcp_header = good;
    short_tcp_header[vnet_header_size + ipv4::header_size + tcp::data_offset] = 0x40;
    CHECK(split_read(short_tcp_header).empty());
}

}  // namespace
}  // namespace vpn::test
