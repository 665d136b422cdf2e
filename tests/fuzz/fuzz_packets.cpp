// Inner packets: splitting, merging, MSS clamping, client-nat and access rules.
// The first byte chooses which. For merging, the rest is packets behind 16-bit lengths; for the rules, behind a
// direction and an 8-bit length.

#include <set>

#include "core/access/filter.hpp"
#include "core/data/path.hpp"
#include "core/packet/merger.hpp"
#include "core/packet/rewriting.hpp"
#include "tests/fuzz/harness.hpp"
#include "tests/unit/support/packets.hpp"

namespace vpn::test {
namespace {

std::optional<std::size_t> checksum_offset(const IpPacket& packet) {
    if (packet.starts_with(tcp::protocol) && packet.payload().size() >= tcp::header_size) return tcp::checksum;
    if (packet.starts_with(udp::protocol) && packet.payload().size() >= udp::header_size) return udp::checksum;
    return std::nullopt;
}

/// All ones if the transport checksum is right.
std::uint16_t transport_sum(const IpPacket& packet) {
    Buffer covered = to_buffer(packet.addresses());
    Writer{covered}
        .u16(packet.protocol())
        .u16(static_cast<std::uint16_t>(packet.payload().size()))
        .bytes(packet.payload());
    return plain_sum(covered);
}

/// The fuzzer would never find right checksums by itself.
void mend_checksums(const IpPacket& packet) {
    if (packet.is_v4()) {
        store16(&packet.header()[ipv4::checksum], 0);
        store16(&packet.header()[ipv4::checksum], static_cast<std::uint16_t>(~plain_sum(packet.header())));
    }
    if (const auto offset = checksum_offset(packet)) {
        store16(&packet.payload()[*offset], 0);
        store16(&packet.payload()[*offset], static_cast<std::uint16_t>(~transport_sum(packet)));
    }
}

/// Takes out what merging may change: IPv4 ids under DF, the order of flows, and the form of a zero checksum.
Packets normalised(Packets packets) {
    for (Buffer& bytes : packets) {
        const IpPacket packet = IpPacket::parse(bytes).value();
        if (packet.is_v4()) {
            store16(&bytes[ipv4::checksum], plain_sum(packet.header()));
            if ((load16(&bytes[ipv4::fragment]) & ipv4::dont_fragment) != 0) store16(&bytes[ipv4::id], 0);
        }
        if (const auto offset = checksum_offset(packet)) store16(&packet.payload()[*offset], transport_sum(packet));
    }
    std::sort(packets.begin(), packets.end());
    return packets;
}

void check_merging(Packets packets) {
    RecordingDevice device;
    Merger merger{device};
    merger.set_merging({.tcp = true, .udp = true});
    for (Buffer& packet : packets) merger.add(IpPacket::parse(packet).value());
    merger.flush();
    require(normalised(device.packets) == normalised(packets));

    device.packets.clear();
    merger.set_merging({.acks = true});
    for (Buffer& packet : packets) merger.add(IpPacket::parse(packet).value());
    merger.flush();
    const auto with_data = [](Packets all) {
        std::erase_if(all, [](Buffer& bytes) {
            const IpPacket packet = IpPacket::parse(bytes).value();
            return packet.protocol() == tcp::protocol &&
                   tcp::size_of_header(packet.payload()) == packet.payload().size();
        });
        return all;
    };
    require(with_data(device.packets) == with_data(packets));
}

void fuzz_splitting(const Buffer& read) {
    const Packets packets = split_read(read);
    if (packets.empty() || VnetHeader::load(read.data()).gso_type == VnetHeader::gso_none) return;
    for (Buffer bytes : packets) {
        const IpPacket packet = IpPacket::parse(bytes).value();
        require(packet.bytes().size() == bytes.size());
        require(!packet.is_v4() || plain_sum(packet.header()) == 0xffff);
    }
    check_merging(packets);
}

void fuzz_merging(MutableBytes frames) {
    Packets packets;
    while (!frames.empty()) {
        const MutableBytes frame = pop_frame(frames);
        const auto packet = IpPacket::parse(frame);
        if (!packet) continue;
        if (packet->bytes().size() == frame.size()) mend_checksums(*packet);
        packets.push_back(to_buffer(packet->bytes()));
    }
    check_merging(packets);
}

/// However right or wrong the checksums were, rewriting leaves them so.
void fuzz_rewriting(MutableBytes bytes, bool in_frame, Heading heading) {
    const auto packet = IpPacket::find(bytes, in_frame);
    if (!packet) return;
    const auto offset = checksum_offset(*packet);
    const bool checked = offset && load16(&packet->payload()[*offset]) != 0;
    const std::uint16_t header_before = plain_sum(packet->header());
    const std::uint16_t transport_before = transport_sum(*packet);

    const std::array rules{
        NatRule{NatRule::Kind::snat, Network::parse("10.8.0.0/24").value(), IpAddress::parse("172.16.5.0").value()},
        NatRule{NatRule::Kind::dnat, Network::parse("0.0.0.0/0").value(), IpAddress{}},
        NatRule{NatRule::Kind::snat, Network::parse("1.2.3.4/32").value(), IpAddress::parse("10.8.0.1").value()},
    };
    translate_addresses(*packet, rules, heading);
    clamp_mss(*packet, 1300);
    require(plain_sum(packet->header()) == header_before);
    require(!checked || transport_sum(*packet) == transport_before);
}

/// Whatever a client with rules sends, it reaches only what they name and whoever has sent to it.
void fuzz_access(Bytes input) {
    AccessFilter filter;
    filter.set_rules(std::array{AccessRule{Network::parse("10.8.0.1").value(), AccessRule::Service::tcp, 1, 9999}});
    std::set<IpAddress> may_reach{IpAddress::parse("10.8.0.1").value()};
    for (Reader reader{input}; reader.ok();) {
        const bool is_from_client = (reader.u8() & 1) != 0;
        Buffer bytes = to_buffer(reader.take(reader.u8()));
        const auto packet = IpPacket::parse(bytes);
        if (!packet) continue;
        if (is_from_client) {
            require(!filter.passes_from_client(packet->bytes(), {}) || may_reach.contains(packet->destination()));
        } else {
            filter.note_to_client(packet->bytes(), {});
            may_reach.insert(packet->source());
        }
    }
}

void fuzz_packets(Bytes input) {
    Reader reader{input};
    const std::uint8_t choice = reader.u8();
    Buffer rest = to_buffer(reader.take_rest());
    if (choice == 0) {
        fuzz_splitting(rest);
    } else if (choice == 1) {
        fuzz_merging(rest);
    } else if (choice >= 128) {
        fuzz_access(rest);
    } else {
        fuzz_rewriting(rest, (choice & 1) != 0, (choice & 2) != 0 ? Heading::into_tunnel : Heading::out_of_tunnel);
    }
}

}  // namespace
}  // namespace vpn::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    vpn::test::fuzz_packets({data, size});
    return 0;
}
