#pragma once

#include <cstdint>
#include <span>

#include "core/base/address.hpp"
#include "core/base/bytes.hpp"

namespace vpn {

/// Names a group of UDP sockets or one TCP connection. Never reused.
using LinkId = std::uint64_t;

/// The way to a peer.
struct Path {
    LinkId link = 0;
    Transport transport = Transport::udp;
    Endpoint remote;
    IpAddress local;  ///< the address to send from; unspecified leaves the choice to the kernel

    /// Whether both reach the same socket of the same peer, whichever of our addresses they use.
    [[nodiscard]] bool same_peer(const Path& other) const {
        return link == other.link && (transport == Transport::tcp || remote == other.remote);
    }
    friend bool operator==(const Path&, const Path&) = default;
};

/// On UDP, datagrams of `stride` bytes back to back, of which the last may be shorter: one GSO send.
/// On TCP, the same with each packet's length prefix included in `data` and in `stride`.
struct Run {
    static constexpr std::size_t max_packets = 64;
    /// With its outer headers a run must stay under 64 KiB, or the kernel splits it in software.
    static constexpr std::size_t max_bytes = 65400;

    Bytes data;
    std::size_t stride = 0;  ///< never zero
    std::uint8_t tos = 0;    ///< for the outer IP header, on UDP

    [[nodiscard]] std::size_t packets() const { return (data.size() + stride - 1) / stride; }
};

struct SendResult {
    std::size_t dropped = 0;   ///< packets that were neither sent nor queued
    std::size_t path_mtu = 0;  ///< the largest outer IP packet that the path takes, if this send found out
};

/// Puts packets on the network. It is called with a peer's send lock held, so it must not call back into the peer.
class Transmitter {
public:
    virtual ~Transmitter() = default;
    /// Sends the runs in order. Their bytes are valid only during the call.
    virtual SendResult send(const Path& path, std::span<const Run> runs) = 0;
};

/// Sends one control packet, with a length prefix if the path is TCP.
SendResult send_packet(Transmitter& transmitter, const Path& path, Bytes packet);

}  // namespace vpn
