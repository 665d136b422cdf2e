#pragma once

#include <vector>

#include "core/packet/ip_packet.hpp"

/// The ICMP errors that a tunnel sends of its own accord.
namespace vpn {

/// Replaces what is in `out` with the ICMPv6 "no route" that answers an IPv6 packet, and returns it. Empty where
/// RFC 4443 forbids an answer.
Bytes write_no_route(const IpPacket& refused, const IpAddress& source, Buffer& out);

/// The last few TCP flows that went into a tunnel, with what it takes to tell their far ends to send smaller segments.
class RecentFlows {
public:
    /// Takes a TCP packet. It displaces any other flow that has the same slot.
    void note(const IpPacket& packet);
    /// An ICMP "too big" from the near end of each flow to its far end. Since it may be lost, a flow yields one on each
    /// of the first few calls after it was last noted.
    std::vector<Buffer> take_too_big(std::size_t mtu);

private:
    struct Flow {
        std::array<std::uint8_t, 32> addresses;  ///< the source, then the destination
        std::uint32_t ports;
        std::uint32_t acknowledged;
        bool is_v4;
        std::uint8_t warnings_left;

        [[nodiscard]] Buffer too_big(std::uint16_t mtu) const;
    };
    static constexpr int slot_bits = 4;

    std::array<Flow, 1 << slot_bits> flows_{};
};

}  // namespace vpn
