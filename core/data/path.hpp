#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/base/address.hpp"
#include "core/base/run.hpp"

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

/// Puts packets on the network. It is called with a peer's send lock held, so it must not call back into the peer.
class Transmitter {
public:
    virtual ~Transmitter() = default;
    /// Sends the runs in order. Their bytes are valid only during the call.
    virtual SendResult send(const Path& path, std::span<const Run> runs) = 0;
    /// The largest outer IP packet that the kernel would send by a UDP path in one piece, or 0 if it cannot tell.
    virtual std::size_t route_mtu(const Path& /*path*/) { return 0; }
    /// How many bytes a TCP path has taken and not yet sent.
    virtual std::size_t unsent(const Path& /*path*/) { return 0; }
};

/// Sends one control packet, with a length prefix if the path is TCP.
SendResult send_packet(Transmitter& transmitter, const Path& path, Bytes packet);

/// On TCP each packet follows its 16-bit length.
inline constexpr std::size_t tcp_prefix_size = 2;
inline constexpr std::size_t max_tcp_packet = 65535;

/// Finds the whole frames in one connection's stream. Connections share their reader's buffer, and each keeps only
/// its unfinished frame between reads:
///
///     const std::size_t held = deframer.restore(buffer);
///     const std::size_t count = read(buffer.subspan(held));
///     const auto frames = deframer.take_frames(buffer.first(held + count));
class TcpDeframer {
public:
    explicit TcpDeframer(std::size_t largest_packet = max_tcp_packet) : largest_packet_{largest_packet} {}

    /// Copies the unfinished frame to the front of a buffer that has room for a whole one, and returns its size.
    [[nodiscard]] std::size_t restore(MutableBytes buffer) const;
    /// The whole frames at the front of the stream, prefixes included; the rest is kept for restore().
    /// Nothing if a length is zero or too large, after which the connection must be closed.
    [[nodiscard]] std::optional<MutableBytes> take_frames(MutableBytes stream);

private:
    Buffer unfinished_;
    std::size_t largest_packet_;
};

/// Removes the first frame and returns its packet. If no whole frame is left, empties `frames` and returns it.
inline MutableBytes pop_frame(MutableBytes& frames) {
    if (frames.size() < tcp_prefix_size || load16(frames.data()) > frames.size() - tcp_prefix_size) return frames = {};
    const MutableBytes packet = frames.subspan(tcp_prefix_size, load16(frames.data()));
    frames = frames.subspan(tcp_prefix_size + packet.size());
    return packet;
}

}  // namespace vpn
