#pragma once

#include <optional>

#include "core/data/path.hpp"
#include "core/data/peer_options.hpp"
#include "crypto/stages/stage.hpp"

namespace vpn {

/// The most bytes that framing adds to a packet.
inline constexpr std::size_t max_framing_size = 2;

/// The bytes that it adds to every uncompressed IP packet.
constexpr std::size_t framing_size(Framing framing) {
    return framing == Framing::none || framing == Framing::stub_v2 || framing == Framing::lz4_v2 ? 0 : 1;
}

/// How far into its room a packet is put before it is framed.
constexpr std::size_t framing_headroom(Framing framing) {
    return framing == Framing::lzo || framing == Framing::lzo_stub ? 1 : 0;
}

/// Adds and removes compression framing. Its scratch memory is allocated when first needed.
class Compressor {
public:
    /// `room` is max_framing_size longer than the packet, which is not empty and lies at framing_headroom().
    /// Frames it in place and returns the size. It is compressed only if `compress` is set and that makes it smaller.
    std::size_t frame(Framing framing, bool compress, MutableBytes room);

    /// The packet within a payload, or nothing if the marker is wrong, or the data is damaged or grows beyond `limit`.
    /// A decompressed packet lasts until the next call.
    std::optional<MutableBytes> unframe(Framing framing, MutableBytes payload, std::size_t limit);

private:
    std::size_t frame_compressed(Framing framing, Bytes packet, MutableBytes room);
    MutableBytes scratch(std::size_t size);

    Buffer scratch_;
    Buffer dictionary_;
};

inline constexpr std::size_t data_v1_header_size = 1;
inline constexpr std::size_t data_v2_header_size = 4;

/// The sizes of all that surrounds an inner packet on its way to a peer:
///
///     outer headers ‖ TCP length ‖ opcode, peer id ‖ sealed(fragment word ‖ framing ‖ inner packet)
struct Envelope {
    Envelope(const PeerOptions& options, const crypto::Suite& suite);

    std::size_t header_size;
    crypto::Layout layout;
    std::size_t fragment_size;
    std::size_t framing_size;
    std::size_t repair_size;  ///< kept free, so that a repair fits wherever the packets that it covers do

    /// The largest payload, fragment word and framing included, of a tunnel packet of this size. It may be 0.
    [[nodiscard]] std::size_t largest_payload(std::size_t tunnel_packet_size) const;
    /// The same under a limit, which must not be zero.
    [[nodiscard]] std::size_t largest_payload(SizeLimit limit, const Path& path) const;
    /// The largest inner packet that makes a payload of at most this size. It may be 0.
    [[nodiscard]] std::size_t inner_size(std::size_t payload_size) const;
};

}  // namespace vpn
