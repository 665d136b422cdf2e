#pragma once

#include <optional>

#include "core/base/bytes.hpp"

namespace vpn {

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
