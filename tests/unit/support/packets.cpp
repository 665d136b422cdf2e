#include "tests/unit/support/packets.hpp"

#include "core/packet/splitter.hpp"

namespace vpn::test {
namespace {

std::size_t transport_start(const PacketSpec& spec) {
    if (spec.is_v4()) return ipv4::header_size + spec.ip_options.size();
    return ipv6::header_size + (spec.ip_options.empty() ? 0 : 2 + spec.ip_options.size());
}

std::size_t checksum_field(const PacketSpec& spec) {
    return spec.protocol == tcp::protocol ? tcp::checksum : udp::checksum;
}

Buffer address_pair(const PacketSpec& spec) {
    Buffer pair;
    Writer{pair}
        .bytes(IpAddress::parse(spec.source).value().bytes())
        .bytes(IpAddress::parse(spec.destination).value().bytes());
    return pair;
}

/// With the sum of the pseudo-header in its checksum field.
Buffer seeded_transport(const PacketSpec& spec) {
    Buffer transport;
    Writer out{transport};
    if (spec.protocol != tcp::protocol && spec.protocol != udp::protocol) return spec.payload;
    out.u16(spec.source_port).u16(spec.destination_port);
    if (spec.protocol == tcp::protocol) {
        const auto words = static_cast<std::uint8_t>((tcp::header_size + spec.tcp_options.size()) / 4 << 4);
        out.u32(spec.sequence).u32(spec.acknowledged).u8(words).u8(spec.flags).u16(spec.window).u32(0);
        out.bytes(spec.tcp_options);
    } else {
        out.u16(static_cast<std::uint16_t>(udp::header_size + spec.payload.size())).u16(0);
    }
    out.bytes(spec.payload);
    Buffer pseudo_header = address_pair(spec);
    Writer{pseudo_header}.u16(spec.protocol).u16(static_cast<std::uint16_t>(transport.size()));
    store16(&transport[checksum_field(spec)], plain_sum(pseudo_header));
    return transport;
}

Buffer behind_ip_header(const PacketSpec& spec, Bytes transport) {
    constexpr std::uint8_t destination_options = 60;
    const std::size_t start = transport_start(spec);
    const std::size_t size = start + transport.size();
    Buffer packet;
    Writer out{packet};
    if (spec.is_v4()) {
        out.u8(static_cast<std::uint8_t>(0x40 + start / 4))
            .u8(spec.traffic_class)
            .u16(static_cast<std::uint16_t>(size));
        out.u16(spec.id).u16(spec.fragment).u8(spec.ttl).u8(spec.protocol).u16(0);
        out.bytes(address_pair(spec)).bytes(spec.ip_options);
        store16(&packet[ipv4::checksum], static_cast<std::uint16_t>(~plain_sum(packet)));
    } else {
        out.u32(0x60000000U | std::uint32_t{spec.traffic_class} << 20 | spec.id);
        out.u16(static_cast<std::uint16_t>(size - ipv6::header_size));
        out.u8(spec.ip_options.empty() ? spec.protocol : destination_options).u8(spec.ttl).bytes(address_pair(spec));
        if (!spec.ip_options.empty())
            out.u8(spec.protocol).u8(static_cast<std::uint8_t>(spec.ip_options.size() / 8)).bytes(spec.ip_options);
    }
    out.bytes(transport);
    return packet;
}

}  // namespace

Buffer random_payload(std::size_t size, unsigned seed) {
    Random random{seed + 1};
    Buffer bytes(size);
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random() >> 8);
    return bytes;
}

std::uint16_t plain_sum(Bytes bytes) {
    const std::uint8_t* data = bytes.data();
    std::uint32_t sum = 0;
    for (std::size_t at = 0, size = bytes.size(); at < size; ++at) {
        sum += at % 2 == 0 ? data[at] * 256U : data[at];
        if (sum > 0xffff) sum -= 0xffff;
    }
    return static_cast<std::uint16_t>(sum);
}

Buffer PacketSpec::build() const {
    Buffer transport = seeded_transport(*this);
    if (protocol == tcp::protocol || protocol == udp::protocol) {
        const auto checksum = static_cast<std::uint16_t>(~plain_sum(transport));
        store16(&transport[checksum_field(*this)], checksum == 0 && protocol == udp::protocol ? 0xffff : checksum);
    }
    return behind_ip_header(*this, transport);
}

Buffer PacketSpec::offloaded(std::size_t segment_size) const {
    Buffer read = as_read(behind_ip_header(*this, seeded_transport(*this)));
    VnetHeader header{.flags = VnetHeader::needs_checksum,
                      .header_size = static_cast<std::uint16_t>(read.size() - vnet_header_size - payload.size()),
                      .segment_size = static_cast<std::uint16_t>(segment_size),
                      .checksum_start = static_cast<std::uint16_t>(transport_start(*this)),
                      .checksum_offset = static_cast<std::uint16_t>(checksum_field(*this))};
    if (segment_size != 0) header.gso_type = is_v4() ? VnetHeader::gso_tcp4 : VnetHeader::gso_tcp6;
    if (segment_size != 0 && protocol == udp::protocol) header.gso_type = VnetHeader::gso_udp;
    header.store(read.data());
    return read;
}

Packets PacketSpec::segments(std::size_t segment_size) const {
    Packets packets;
    PacketSpec next = *this;
    for (std::size_t at = 0; at < payload.size(); at += segment_size) {
        next.payload = to_buffer(Bytes{payload}.subspan(at, std::min(segment_size, payload.size() - at)));
        next.flags = flags;
        if (at != 0) next.flags &= static_cast<std::uint8_t>(~tcp::cwr);
        if (at + segment_size < payload.size()) next.flags &= static_cast<std::uint8_t>(~(tcp::fin | tcp::psh));
        packets.push_back(next.build());
        next.sequence += static_cast<std::uint32_t>(segment_size);
        if (is_v4()) ++next.id;
    }
    return packets;
}

PacketSpec random_flow(Random& random) {
    const auto number = [&] { return static_cast<unsigned>(random() >> 4); };
    PacketSpec spec;
    if (number() % 2 == 0) spec = {.source = "fd00::2", .destination = "fd00:ffff::1"};
    spec.protocol = number() % 3 == 0 ? udp::protocol : tcp::protocol;
    spec.traffic_class = static_cast<std::uint8_t>(number());
    spec.id = static_cast<std::uint16_t>(0 - number() % 40);
    spec.fragment = number() % 2 == 0 ? ipv4::dont_fragment : 0;
    spec.source_port = static_cast<std::uint16_t>(number());
    spec.sequence = 0 - number() % 10000;
    spec.flags = number() % 2 == 0 ? tcp::ack : tcp::ack | tcp::psh;
    spec.tcp_options = random_payload(number() % 11 * std::size_t{4}, 1);
    spec.payload = random_payload(1 + number() % 6000, spec.source_port);
    return spec;
}

PacketSpec syn_with_mss(std::uint16_t mss, bool v4) {
    PacketSpec spec = v4 ? PacketSpec{} : PacketSpec{.source = "fd00::2", .destination = "fd00::1"};
    spec.flags = tcp::syn;
    Writer{spec.tcp_options}.u8(2).u8(4).u16(mss);
    return spec;
}

std::uint16_t mss_of(Bytes packet) {
    return load16(packet.last(2).data());
}

Buffer as_read(Bytes packet) {
    Buffer read(vnet_header_size);
    Writer{read}.bytes(packet);
    return read;
}

Packets split_read(Buffer read, std::size_t largest_tcp) {
    Packets packets;
    for (Splitter splitter{read, false, largest_tcp}; splitter.next_size() != 0;) {
        splitter.write_next(packets.emplace_back(splitter.next_size()).data());
    }
    return packets;
}

std::size_t RecordingDevice::write(std::span<const DevicePacket> batch) {
    for (std::size_t index = 0; index < batch.size(); ++index) {
        if (refuses_merged && batch[index].segments > 1) return index;
        Writer joined{writes.emplace_back()};
        for (const Bytes part : batch[index].parts) joined.bytes(part);
        for (Buffer& packet : split_read(writes.back())) packets.push_back(std::move(packet));
    }
    return batch.size();
}

}  // namespace vpn::test
