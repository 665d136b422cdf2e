#include "core/packet/splitter.hpp"

#include "core/packet/ip_packet.hpp"

namespace vpn {

Splitter::Splitter(MutableBytes read, bool tap, std::size_t largest_tcp) {
    if (read.size() <= vnet_header_size) return;
    std::memcpy(&vnet_, read.data(), sizeof vnet_);
    const MutableBytes packet = read.subspan(vnet_header_size);
    const bool planned =
        vnet_.gso_type != VnetHeader::gso_none
            ? plan_segments(packet, tap, largest_tcp)
            : (packet.size() > largest_tcp && plan_recut(packet, tap, largest_tcp)) || plan_whole(packet);
    if (planned) rest_ = packet.subspan(headers_.size());
}

bool Splitter::plan_whole(Bytes packet) {
    segment_size_ = packet.size();
    if ((vnet_.flags & VnetHeader::needs_checksum) == 0) return true;
    job_ = Job::finish_checksum;
    return std::size_t{vnet_.checksum_start} + vnet_.checksum_offset + 2 <= packet.size();
}

/// Treats a lone TCP segment as if the kernel had left it to be cut. False if it must stay whole.
bool Splitter::plan_recut(MutableBytes packet, bool tap, std::size_t largest_tcp) {
    const auto ip = IpPacket::find(packet, tap);
    if (!ip || !ip->starts_with(tcp::protocol)) return false;
    if (ip->is_v4() && (load16(&ip->header()[ipv4::fragment]) & ipv4::more_fragments) != 0) return false;
    const Bytes segment = ip->payload();
    const std::size_t header_size = tcp::size_of_header(segment);
    if (header_size == 0 || header_size == segment.size()) return false;
    if ((segment[tcp::flags] & (tcp::syn | tcp::rst | tcp::urg)) != 0) return false;
    const auto start = static_cast<std::size_t>(segment.data() - packet.data());
    if (start + segment.size() != packet.size()) return false;
    const Sum pseudo_header = sum_header(ip->addresses()) + tcp::protocol + segment.size();
    // New checksums would hide the damage.
    if ((vnet_.flags & VnetHeader::needs_checksum) == 0 && checksum_for(pseudo_header + sum_bytes(segment)) != 0) {
        return false;
    }

    vnet_ = {.flags = VnetHeader::needs_checksum,
             .gso_type = ip->is_v4() ? VnetHeader::gso_tcp4 : VnetHeader::gso_tcp6,
             .segment_size = UINT16_MAX,
             .checksum_start = static_cast<std::uint16_t>(start)};
    const bool planned = plan_segments(packet, tap, largest_tcp);
    transport_sum_ += pseudo_header + negated(load16(&segment[tcp::checksum]));
    return planned;
}

bool Splitter::plan_segments(MutableBytes packet, bool tap, std::size_t largest_tcp) {
    const auto ip = IpPacket::find(packet, tap);
    const std::size_t start = vnet_.checksum_start;
    if (!ip || vnet_.segment_size == 0 || (vnet_.flags & VnetHeader::needs_checksum) == 0) return false;
    ip_start_ = static_cast<std::size_t>(ip->bytes().data() - packet.data());
    if (ip_start_ + ip->bytes().size() != packet.size()) return false;
    if (start < ip_start_ + ip->header().size() || start > packet.size()) return false;
    is_v4_ = ip->is_v4();

    const int type = vnet_.gso_type & ~VnetHeader::gso_ecn;
    const bool is_udp = type == VnetHeader::gso_udp;
    if (!is_udp && type != (is_v4_ ? VnetHeader::gso_tcp4 : VnetHeader::gso_tcp6)) return false;
    // The header size that the kernel states is only a hint.
    const Bytes transport = packet.subspan(start);
    const std::size_t header_size = is_udp ? udp::header_size : tcp::size_of_header(transport);
    if (header_size == 0 || header_size > transport.size()) return false;

    job_ = is_udp ? Job::split_udp : Job::split_tcp;
    headers_ = packet.first(start + header_size);
    segment_size_ = vnet_.segment_size;
    if (!is_udp && headers_.size() + segment_size_ > largest_tcp) {
        const std::size_t room = std::max(largest_tcp, headers_.size() + tcp::smallest_mss) - headers_.size();
        segment_size_ = std::min(segment_size_, room);
    }
    if (is_v4_) {
        const Bytes header = ip->header();
        ip_sum_ = sum_header(header) + negated(Sum{load32(&header[ipv4::length])} + load16(&header[ipv4::checksum]));
    }
    // The checksum field holds the sum of the pseudo-header. Correcting its length is right even where rebuilding
    // it from the addresses is not, as behind an IPv6 routing header.
    const Sum varying =
        is_udp ? load16(&transport[udp::length]) : Sum{load32(&transport[tcp::sequence])} + transport[tcp::flags];
    transport_sum_ = sum_header(transport.first(header_size)) + negated(transport.size() + varying);
    return true;
}

void Splitter::write_next(std::uint8_t* out) {
    const Bytes piece = rest_.first(std::min(segment_size_, rest_.size()));
    rest_ = rest_.subspan(piece.size());
    if (job_ == Job::copy) {
        std::memcpy(out, piece.data(), piece.size());
        return;
    }
    if (job_ == Job::finish_checksum) {
        write_checksummed(piece, out);
        return;
    }

    std::memcpy(out, headers_.data(), headers_.size());
    const std::size_t size = headers_.size() + piece.size();
    const std::size_t transport_size = size - vnet_.checksum_start;
    const Sum sum = transport_sum_ + transport_size + copy_and_sum(piece, out + headers_.size());
    patch_ip_header(out + ip_start_, size - ip_start_);
    std::uint8_t* header = out + vnet_.checksum_start;
    if (job_ == Job::split_tcp) {
        patch_tcp_header(header, sum);
    } else {
        store16(header + udp::length, static_cast<std::uint16_t>(transport_size));
        store16(header + udp::checksum, udp_checksum_for(sum + transport_size));
    }
    ++index_;
}

void Splitter::write_checksummed(Bytes packet, std::uint8_t* out) const {
    const std::size_t start = vnet_.checksum_start;
    std::memcpy(out, packet.data(), start);
    const Sum sum = copy_and_sum(packet.subspan(start), out + start);
    store16(out + start + vnet_.checksum_offset,
            vnet_.checksum_offset == udp::checksum ? udp_checksum_for(sum) : checksum_for(sum));
}

void Splitter::patch_ip_header(std::uint8_t* header, std::size_t size) const {
    if (!is_v4_) {
        store16(header + ipv6::payload_length, static_cast<std::uint16_t>(size - ipv6::header_size));
        return;
    }
    const auto id = static_cast<std::uint16_t>(load16(&headers_[ip_start_ + ipv4::id]) + index_);
    store16(header + ipv4::length, static_cast<std::uint16_t>(size));
    store16(header + ipv4::id, id);
    store16(header + ipv4::checksum, checksum_for(ip_sum_ + size + id));
}

void Splitter::patch_tcp_header(std::uint8_t* header, Sum sum) const {
    const Bytes original = headers_.subspan(vnet_.checksum_start);
    const auto sequence = static_cast<std::uint32_t>(load32(&original[tcp::sequence]) + index_ * segment_size_);
    std::uint8_t flags = original[tcp::flags];
    if (index_ > 0) flags &= static_cast<std::uint8_t>(~tcp::cwr);
    if (!rest_.empty()) flags &= static_cast<std::uint8_t>(~(tcp::fin | tcp::psh));
    store32(header + tcp::sequence, sequence);
    header[tcp::flags] = flags;
    store16(header + tcp::checksum, checksum_for(sum + sequence + flags));
}

}  // namespace vpn
