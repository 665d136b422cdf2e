#include <doctest/doctest.h>

#include "core/packet/rewriting.hpp"
#include "tests/unit/support/packets.hpp"

namespace vpn::test {
namespace {

Buffer clamped(const PacketSpec& spec, std::size_t largest_packet) {
    Buffer packet = spec.build();
    clamp_mss(IpPacket::parse(packet).value(), largest_packet);
    return packet;
}

Buffer translated(const PacketSpec& spec, Heading heading) {
    const std::vector<NatRule> rules{
        {NatRule::Kind::snat, Network::parse("192.168.0.0/16").value(), IpAddress::parse("10.64.0.0").value()},
        {NatRule::Kind::snat, Network::parse("10.64.0.0/16").value(), IpAddress::parse("10.99.0.0").value()},
        {NatRule::Kind::dnat, Network::parse("10.65.0.0/24").value(), IpAddress::parse("192.168.1.0").value()},
    };
    Buffer packet = spec.build();
    translate_addresses(IpPacket::parse(packet).value(), rules, heading);
    return packet;
}

TEST_CASE("only a packet that is all there parses") {
    for (const bool v4 : {true, false}) {
        Buffer packet = syn_with_mss(1460, v4).build();
        for (std::size_t size = 0; size < packet.size(); ++size)
            CHECK_FALSE(IpPacket::parse(MutableBytes{packet}.first(size)));
        packet.push_back(0);
        CHECK(IpPacket::parse(packet).value().bytes().size() == packet.size() - 1);
    }
    for (const int first_byte : {0x44, 0x4f, 0x55, 0xfa}) {
        Buffer packet = PacketSpec{}.build();
        packet[0] = static_cast<std::uint8_t>(first_byte);
        CHECK_FALSE(IpPacket::parse(packet));
    }
}

TEST_CASE("the MSS is lowered to fit, never raised, and never to nothing") {
    CHECK(clamped(syn_with_mss(1460), 1440) == syn_with_mss(1400).build());
    CHECK(clamped(syn_with_mss(1440, false), 1440) == syn_with_mss(1380, false).build());
    CHECK(clamped(syn_with_mss(1200), 1440) == syn_with_mss(1200).build());
    CHECK(clamped(syn_with_mss(1460), 100000) == syn_with_mss(1460).build());
    CHECK(clamped(syn_with_mss(1460, false), 0) == syn_with_mss(48, false).build());
}

TEST_CASE("an MSS at an odd offset keeps the checksum right") {
    const auto syn = [](std::uint8_t high, std::uint8_t low) {
        return PacketSpec{.flags = tcp::syn | tcp::ack, .tcp_options = {3, 3, 7, 2, 4, high, low, 0}};
    };
    CHECK(clamped(syn(0x05, 0xb4), 1440) == syn(0x05, 0x78).build());
}

TEST_CASE("malformed options, other packets and later fragments are not clamped") {
    std::vector<PacketSpec> specs;
    for (const Buffer& options :
         {Buffer{8, 0, 2, 4, 9, 9, 1, 1}, Buffer{8, 1, 2, 4, 9, 9, 1, 1}, Buffer{0, 2, 2, 4, 9, 9, 1, 1},
          Buffer{1, 2, 4, 9}, Buffer{1, 1, 1, 2}, Buffer{2, 3, 9, 1}, Buffer{2, 40, 9, 9}}) {
        specs.push_back({.flags = tcp::syn, .tcp_options = options, .payload = {9, 9, 9}});
    }
    specs.emplace_back(syn_with_mss(1460)).flags = tcp::ack;
    specs.emplace_back(syn_with_mss(1460)).fragment = 1;
    for (const PacketSpec& spec : specs) CHECK(clamped(spec, 600) == spec.build());

    // An IPv6 length that ends inside the TCP options.
    Buffer packet = syn_with_mss(1440, false).build();
    store16(&packet[ipv6::payload_length], tcp::header_size + 2);
    clamp_mss(IpPacket::parse(packet).value(), 600);
    CHECK(mss_of(packet) == 1440);
}

TEST_CASE("client-nat moves each address once on the way in, and back on the way out") {
    for (const std::uint8_t protocol : {tcp::protocol, udp::protocol, icmp::protocol}) {
        const auto packet = [&](const char* source, const char* destination) {
            return PacketSpec{source, destination, protocol, /*traffic_class=*/0, /*ttl=*/9};
        };
        CHECK(translated(packet("192.168.1.7", "10.65.0.9"), Heading::into_tunnel) ==
              packet("10.64.1.7", "192.168.1.9").build());
        CHECK(translated(packet("192.168.1.9", "10.64.1.7"), Heading::out_of_tunnel) ==
              packet("10.65.0.9", "192.168.1.7").build());
        CHECK(translated(packet("10.65.0.9", "192.168.1.7"), Heading::into_tunnel) ==
              packet("10.65.0.9", "192.168.1.7").build());
    }
    const PacketSpec v6{"c0a8:107::1", "::a41:9"};
    CHECK(translated(v6, Heading::into_tunnel) == v6.build());
}

TEST_CASE("client-nat leaves the payload of a later fragment alone") {
    const PacketSpec fragment{.source = "192.168.1.7", .fragment = 100};
    const Buffer packet = translated(fragment, Heading::into_tunnel);
    CHECK(plain_sum(Bytes{packet}.first(ipv4::header_size)) == 0xffff);
    CHECK(packet[ipv4::source] == 10);
    CHECK(to_buffer(Bytes{packet}.last(tcp::header_size)) == to_buffer(Bytes{fragment.build()}.last(tcp::header_size)));
}

TEST_CASE("client-nat translates the packet that an ICMP error quotes") {
    const auto too_big = [](const char* source, const char* destination) {
        PacketSpec error{"10.8.0.1", source, icmp::protocol};
        Writer{error.payload}
            .u8(icmp::unreachable)
            .u8(4)
            .u16(0)
            .u32(1400)
            .bytes(PacketSpec{source, destination, 47}.build());
        store16(&error.payload[2], static_cast<std::uint16_t>(~plain_sum(error.payload)));
        return error;
    };
    CHECK(translated(too_big("10.64.1.7", "192.168.1.9"), Heading::out_of_tunnel) ==
          too_big("192.168.1.7", "10.65.0.9").build());
}

}  // namespace
}  // namespace vpn::test
