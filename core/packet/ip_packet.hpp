#pragma once

#include <optional>

#include "core/base/address.hpp"
#include "core/packet/headers.hpp"

namespace vpn {

/// A view of an IPv4 or IPv6 packet whose header is whole and whose stated length is there.
class IpPacket {
public:
    /// Bytes past the stated length, such as Ethernet's padding, are left out.
    static std::optional<IpPacket> parse(MutableBytes bytes) {
        if (bytes.size() < ipv4::header_size) return std::nullopt;
        const int version = bytes[0] >> 4;
        if (version != 4 && version != 6) return std::nullopt;
        const std::size_t header = version == 4 ? (bytes[0] & 0x0f) * std::size_t{4} : ipv6::header_size;
        const std::size_t size =
            version == 4 ? load16(&bytes[ipv4::length]) : ipv6::header_size + load16(&bytes[ipv6::payload_length]);
        if (header < ipv4::header_size || size < header || size > bytes.size()) return std::nullopt;
        return IpPacket{bytes.first(size), header, version == 4};
    }

    /// The packet in an Ethernet frame that has at most one VLAN tag.
    static std::optional<IpPacket> parse_frame(MutableBytes frame) {
        if (frame.size() < ethernet::header_size + ethernet::vlan_tag_size) return std::nullopt;
        const std::size_t tag = load16(&frame[ethernet::type]) == ethernet::type_vlan ? ethernet::vlan_tag_size : 0;
        const std::uint16_t type = load16(&frame[ethernet::type + tag]);
        if (type != ethernet::type_ipv4 && type != ethernet::type_ipv6) return std::nullopt;
        return parse(frame.subspan(ethernet::header_size + tag));
    }

    /// The packet in what a device of either kind carries.
    static std::optional<IpPacket> find(MutableBytes bytes, bool tap) {
        return tap ? parse_frame(bytes) : parse(bytes);
    }

    [[nodiscard]] bool is_v4() const { return is_v4_; }
    [[nodiscard]] MutableBytes bytes() const { return bytes_; }
    [[nodiscard]] MutableBytes header() const { return bytes_.first(header_size_); }
    /// What follows the header. IPv6 extension headers count as a protocol of their own.
    [[nodiscard]] MutableBytes payload() const { return bytes_.subspan(header_size_); }
    [[nodiscard]] std::uint8_t protocol() const { return bytes_[is_v4_ ? ipv4::protocol : ipv6::next_header]; }
    /// Whether the payload starts with this protocol's header, as that of a later fragment does not.
    [[nodiscard]] bool starts_with(std::uint8_t transport) const {
        return protocol() == transport && (!is_v4_ || (load16(&bytes_[ipv4::fragment]) & ipv4::offset_mask) == 0);
    }

    /// The source, then the destination.
    [[nodiscard]] Bytes addresses() const {
        return is_v4_ ? bytes_.subspan(ipv4::source, 8) : bytes_.subspan(ipv6::source, 32);
    }
    [[nodiscard]] IpAddress source() const { return IpAddress::from_bytes(addresses().first(is_v4_ ? 4 : 16)); }
    [[nodiscard]] IpAddress destination() const { return IpAddress::from_bytes(addresses().last(is_v4_ ? 4 : 16)); }
    [[nodiscard]] bool is_multicast() const {
        return is_v4_ ? (bytes_[ipv4::destination] & 0xf0) == 0xe0 : bytes_[ipv6::destination] == 0xff;
    }
    /// From no address, or from a link-local one. Hosts send such packets into every new interface, so they are no
    /// sign of a wrong configuration, and dropping them is not counted.
    [[nodiscard]] bool is_link_chatter() const {
        return source().is_unspecified() || (!is_v4_ && (load16(&bytes_[ipv6::source]) & 0xffc0) == 0xfe80);
    }
    /// The type of service, or the traffic class, without its two ECN bits.
    [[nodiscard]] std::uint8_t service_class() const { return (load16(bytes_.data()) >> (is_v4_ ? 0 : 4)) & 0xfc; }

private:
    IpPacket(MutableBytes bytes, std::size_t header_size, bool is_v4)
        : bytes_{bytes}, header_size_{header_size}, is_v4_{is_v4} {}

    MutableBytes bytes_;
    std::size_t header_size_;
    bool is_v4_;
};

}  // namespace vpn
