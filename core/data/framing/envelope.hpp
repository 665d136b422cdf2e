#pragma once

#include "core/data/path.hpp"
#include "core/data/peer_options.hpp"
#include "crypto/stages/stage.hpp"

namespace vpn {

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

    /// The largest payload, fragment word and framing included, of a tunnel packet of this size. It may be 0.
    [[nodiscard]] std::size_t largest_payload(std::size_t tunnel_packet_size) const;
    /// The same under a limit, which must not be zero.
    [[nodiscard]] std::size_t largest_payload(SizeLimit limit, const Path& path) const;
    /// The largest inner packet that makes a payload of at most this size. It may be 0.
    [[nodiscard]] std::size_t inner_size(std::size_t payload_size) const;
};

}  // namespace vpn
