#include "core/packet/merger.hpp"

#include "core/packet/checksum.hpp"

namespace vpn {
namespace {

constexpr std::array<std::uint8_t, vnet_header_size> plain_vnet_header{};

/// The size is a constant so that this comes to a compare or two, not a call.
template <std::size_t size>
[[gnu::always_inline]] inline bool same_field(const std::uint8_t* a, const std::uint8_t* b, std::size_t offset) {
    return std::memcmp(a + offset, b + offset, size) == 0;
}

/// The size of the TCP or UDP header of a packet that has no IP options and is no fragment; otherwise 0.
std::size_t plain_transport_header(const IpPacket& packet) {
    if (packet.is_v4()) {
        const Bytes header = packet.header();
        if (header.size() != ipv4::header_size || (load16(&header[ipv4::fragment]) & ~ipv4::dont_fragment) != 0)
            return 0;
    }
    if (packet.protocol() == tcp::protocol) return tcp::size_of_header(packet.payload());
    return packet.protocol() == udp::protocol && packet.payload().size() >= udp::header_size ? udp::header_size : 0;
}

/// Whether the kernel, splitting a merged packet, could have made this one.
bool can_be_segment(const IpPacket& packet, std::size_t header_size) {
    const Bytes transport = packet.payload();
    if (transport.size() == header_size) return false;
    if (packet.protocol() == tcp::protocol) return (transport[tcp::flags] & ~tcp::psh) == tcp::ack;
    return load16(&transport[udp::length]) == transport.size() && load16(&transport[udp::checksum]) != 0;
}

/// Whether it has no news but a number, a window and a timestamp: no data, SACK block or echo of congestion.
bool is_bare_ack(const IpPacket& packet) {
    constexpr std::uint32_t padded_timestamp_option = 0x0101080a;
    constexpr std::size_t size_with_timestamp = tcp::header_size + 12;
    const Bytes segment = packet.payload();
    if (packet.protocol() != tcp::protocol || segment[tcp::flags] != tcp::ack) return false;
    // The low half of this byte must be clear too: accurate ECN counts in it.
    if (segment[tcp::data_offset] != segment.size() * 4) return false;
    return segment.size() == tcp::header_size ||
           (segment.size() == size_with_timestamp && load32(&segment[tcp::header_size]) == padded_timestamp_option);
}

bool is_pushed(const IpPacket& packet) {
    return packet.protocol() == tcp::protocol && (packet.payload()[tcp::flags] & tcp::psh) != 0;
}

Sum pseudo_header_sum(const std::uint8_t* ip, bool is_v4, std::uint8_t protocol, std::size_t transport_size) {
    const Sum addresses = is_v4 ? sum_header({ip + ipv4::source, 8}) : sum_header({ip + ipv6::source, 32});
    return addresses + protocol + transport_size;
}

/// The kernel trusts a merged packet, and the tunnel's tag says nothing of damage done before the peer sealed it.
bool checksums_hold(Bytes packet, bool is_v4, std::uint8_t protocol) {
    if (is_v4 && checksum_for(sum_header(packet.first(ipv4::header_size))) != 0) return false;
    const Bytes transport = packet.subspan(is_v4 ? ipv4::header_size : ipv6::header_size);
    return checksum_for(pseudo_header_sum(packet.data(), is_v4, protocol, transport.size()) + sum_bytes(transport)) ==
           0;
}

bool ip_header_continues(const std::uint8_t* first, const std::uint8_t* next, bool is_v4, std::size_t index) {
    if (!is_v4) return same_field<4>(first, next, 0) && same_field<2>(first, next, ipv6::next_header);
    if (!same_field<2>(first, next, 0) || !same_field<4>(first, next, ipv4::fragment)) return false;
    // Splitting numbers the segments afresh, which matters only to those that may yet be fragmented.
    return (load16(first + ipv4::fragment) & ipv4::dont_fragment) != 0 ||
           load16(next + ipv4::id) == static_cast<std::uint16_t>(load16(first + ipv4::id) + index);
}

bool tcp_header_continues(const std::uint8_t* first, const std::uint8_t* next, std::size_t size, std::size_t sent) {
    if (load32(next + tcp::sequence) != static_cast<std::uint32_t>(load32(first + tcp::sequence) + sent)) return false;
    if (!same_field<4>(first, next, tcp::acknowledged) || first[tcp::data_offset] != next[tcp::data_offset])
        return false;
    if (!same_field<2>(first, next, tcp::window) || !same_field<2>(first, next, tcp::urgent)) return false;
    for (std::size_t option = tcp::header_size; option < size; option += 4) {
        if (!same_field<4>(first, next, option)) return false;
    }
    return true;
}

}  // namespace

Merger::Merger(DeviceWriter& device) : device_{device} {
    segments_.reserve(max_segments);
    trains_.reserve(max_segments);
    headers_.reserve(max_segments / 2);
    parts_.reserve(2 * max_segments);
    writes_.reserve(max_segments);
}

void Merger::add(const IpPacket& packet) {
    const std::size_t header_size = plain_transport_header(packet);
    if (header_size == 0) {
        add_whole(packet.bytes());
        return;
    }
    if (segments_.size() == max_segments) flush();
    const bool mergeable =
        (packet.protocol() == tcp::protocol ? merging_.tcp : merging_.udp) && can_be_segment(packet, header_size);
    const bool bare_ack = merging_.acks && is_bare_ack(packet);
    if (Train* latest = mergeable || bare_ack ? latest_train_of(packet) : nullptr) {
        if (bare_ack ? supersede(*latest, packet) : join(*latest, packet)) return;
    }
    Train& train = start_train(packet.bytes());
    train.acks = bare_ack ? 1 : 0;
    train.open = mergeable && !is_pushed(packet);
    train.is_v4 = packet.is_v4();
    train.protocol = packet.protocol();
    train.headers_size = packet.header().size() + header_size;
    train.total_size = packet.bytes().size();
    train.segment_size = train.total_size - train.headers_size;
}

void Merger::add_whole(Bytes packet) {
    if (segments_.size() == max_segments) flush();
    start_train(packet);
    // It may belong to any flow, so nothing that comes later may overtake it.
    first_searched_ = trains_.size();
}

Merger::Train& Merger::start_train(Bytes packet) {
    Train& train = trains_.emplace_back();
    train.first = train.last = segments_.size();
    segments_.emplace_back().packet = packet;
    return train;
}

Merger::Train* Merger::latest_train_of(const IpPacket& packet) {
    const std::size_t oldest = std::max(first_searched_, std::max(trains_.size(), trains_searched) - trains_searched);
    const std::uint8_t* ours = packet.bytes().data();
    for (std::size_t index = trains_.size(); index > oldest; --index) {
        Train& train = trains_[index - 1];
        if (train.is_v4 != packet.is_v4() || train.protocol != packet.protocol()) continue;
        // The two addresses and the two ports lie together.
        const std::uint8_t* theirs = segments_[train.first].packet.data();
        if (train.is_v4 ? same_field<12>(ours, theirs, ipv4::source) : same_field<36>(ours, theirs, ipv6::source)) {
            return &train;
        }
    }
    return nullptr;
}

bool Merger::continues(const Train& train, const IpPacket& packet) const {
    const std::size_t size = packet.bytes().size();
    if (!train.open || size <= train.headers_size || size - train.headers_size > train.segment_size) return false;
    if (train.total_size + size - train.headers_size > max_ip_packet) return false;
    const std::uint8_t* first = segments_[train.first].packet.data();
    if (!ip_header_continues(first, packet.bytes().data(), train.is_v4, train.length)) return false;
    return train.protocol == udp::protocol ||
           tcp_header_continues(first + train.ip_header_size(), packet.payload().data(),
                                train.headers_size - train.ip_header_size(), train.total_size - train.headers_size);
}

bool Merger::join(Train& train, const IpPacket& packet) {
    if (!continues(train, packet)) return false;
    // A packet that stays alone is checked by the kernel, so the first waits for a second.
    if (train.length == 1 && !checksums_hold(segments_[train.first].packet, train.is_v4, train.protocol)) return false;
    if (!checksums_hold(packet.bytes(), train.is_v4, train.protocol)) return false;

    const std::size_t payload_size = packet.bytes().size() - train.headers_size;
    segments_[train.last].next = segments_.size();
    train.last = segments_.size();
    segments_.emplace_back().packet = packet.bytes();
    train.total_size += payload_size;
    train.open = ++train.length < max_train && payload_size == train.segment_size && !is_pushed(packet);
    return true;
}

bool Merger::supersede(Train& train, const IpPacket& ack) {
    Bytes& earlier = segments_[train.first].packet;
    if (train.acks == 0 || train.acks == max_acks || earlier.size() != ack.bytes().size()) return false;
    if (!ip_header_continues(earlier.data(), ack.bytes().data(), train.is_v4, 1)) return false;
    const std::uint8_t* ours = ack.payload().data();
    const std::uint8_t* theirs = &earlier[train.ip_header_size()];
    const auto advance =
        static_cast<std::int32_t>(load32(ours + tcp::acknowledged) - load32(theirs + tcp::acknowledged));
    // A repeated number tells of a loss, and the sender counts the repeats.
    if (advance <= 0 || !same_field<4>(ours, theirs, tcp::sequence)) return false;
    if (!checksums_hold(ack.bytes(), train.is_v4, tcp::protocol)) return false;
    earlier = ack.bytes();
    ++train.acks;
    return true;
}

Bytes Merger::merged_headers(const Train& train, Headers& out) const {
    const bool is_tcp = train.protocol == tcp::protocol;
    const std::uint8_t tcp_type = train.is_v4 ? VnetHeader::gso_tcp4 : VnetHeader::gso_tcp6;
    const VnetHeader vnet{
        .flags = VnetHeader::needs_checksum,
        .gso_type = is_tcp ? tcp_type : VnetHeader::gso_udp,
        .header_size = static_cast<std::uint16_t>(train.headers_size),
        .segment_size = static_cast<std::uint16_t>(train.segment_size),
        .checksum_start = static_cast<std::uint16_t>(train.ip_header_size()),
        .checksum_offset = static_cast<std::uint16_t>(is_tcp ? tcp::checksum : udp::checksum),
    };
    vnet.store(out.data());
    std::uint8_t* ip = &out[vnet_header_size];
    std::memcpy(ip, segments_[train.first].packet.data(), train.headers_size);

    const auto transport_size = static_cast<std::uint16_t>(train.total_size - vnet.checksum_start);
    if (train.is_v4) {
        store16(ip + ipv4::length, static_cast<std::uint16_t>(train.total_size));
        store16(ip + ipv4::checksum, 0);
        store16(ip + ipv4::checksum, checksum_for(sum_header({ip, ipv4::header_size})));
    } else {
        store16(ip + ipv6::payload_length, transport_size);
    }
    std::uint8_t* transport = ip + vnet.checksum_start;
    if (is_tcp) {
        transport[tcp::flags] = segments_[train.last].packet[vnet.checksum_start + tcp::flags];
    } else {
        store16(transport + udp::length, transport_size);
    }
    // Local delivery never reads this seed, but a router that splits the packet builds every checksum on it.
    store16(transport + vnet.checksum_offset, fold(pseudo_header_sum(ip, train.is_v4, train.protocol, transport_size)));
    return Bytes{out}.first(vnet_header_size + train.headers_size);
}

void Merger::queue_merged(const Train& train) {
    parts_.push_back(merged_headers(train, headers_.emplace_back()));
    for (std::size_t count = 0, at = train.first; count < train.length; ++count, at = segments_[at].next) {
        parts_.push_back(segments_[at].packet.subspan(train.headers_size));
    }
    writes_.push_back({std::span{parts_}.last(train.length + 1), train.length});
}

void Merger::queue_singly(const Train& train) {
    for (std::size_t count = 0, at = train.first; count < train.length; ++count, at = segments_[at].next) {
        parts_.emplace_back(plain_vnet_header);
        parts_.push_back(segments_[at].packet);
        writes_.push_back({std::span{parts_}.last(2)});
    }
}

std::size_t Merger::write_trains(std::span<const Train> trains, bool merged) {
    headers_.clear();
    parts_.clear();
    writes_.clear();
    for (const Train& train : trains) {
        if (merged && train.length > 1) {
            queue_merged(train);
        } else {
            queue_singly(train);
        }
    }
    return device_.write(writes_);
}

void Merger::flush() {
    if (trains_.empty()) return;
    const std::size_t written = write_trains(trains_, true);
    if (written < trains_.size()) {
        merging_ = {};
        write_trains(std::span{trains_}.subspan(written), false);
    }
    segments_.clear();
    trains_.clear();
    first_searched_ = 0;
}

}  // namespace vpn
