#pragma once

#include <optional>

#include "core/packet/rewriting.hpp"

namespace vpn {

/// An address as two numbers, which compare faster than its bytes.
struct AddressBits {
    std::uint64_t high = 0;
    std::uint64_t low = 0;

    /// From 4 or 16 bytes.
    static AddressBits of(Bytes address) {
        if (address.size() == 4) return {0, load32(address.data())};
        return {load64(address.data()), load64(&address[8])};
    }
    friend auto operator<=>(const AddressBits&, const AddressBits&) = default;
};

/// Names a flow, alike for both of its directions. "Near" is the client's side. It has no padding, and so can be
/// hashed.
struct FlowKey {
    AddressBits near;
    AddressBits far;
    std::uint16_t near_port = 0;  ///< of an echo, its identifier
    std::uint16_t far_port = 0;
    std::uint16_t protocol = 0;
    std::uint16_t version = 0;  ///< of IP

    friend bool operator==(const FlowKey&, const FlowKey&) = default;
};

/// What access rules need to know of a packet.
struct PacketFacts {
    enum class Kind : std::uint8_t {
        plain,           ///< may start a flow or answer one, as UDP does
        opener,          ///< a SYN, or any ICMP but the next two kinds
        follower,        ///< other TCP, or an echo reply
        error,           ///< ICMP about the packet in `quoted`
        later_fragment,  ///< has no ports
    };

    FlowKey flow;
    Kind kind = Kind::plain;
    std::optional<std::uint32_t> fragment_id;
    Bytes quoted;

    /// Fills in a fresh one, since copying a result made of narrow stores costs more than all the rest. The packet may
    /// end after 8 bytes of its payload, as ICMP quotes it. False if it hides where it is going: with a source route or
    /// any other IP option, an extension header, or a transport header split between fragments.
    [[nodiscard]] bool read(Bytes packet, Heading heading);
};

}  // namespace vpn
