#pragma once

#include "core/base/bytes.hpp"

namespace vpn {

/// On UDP, datagrams of `stride` bytes back to back, of which the last may be shorter: one GSO send.
/// On TCP, the same with each packet's length prefix included in `data` and in `stride`.
struct Run {
    static constexpr std::size_t max_packets = 64;
    /// With its outer headers a run must stay under 64 KiB, or the kernel splits it in software.
    static constexpr std::size_t max_bytes = 65400;

    Bytes data;
    std::size_t stride = 0;  ///< never zero
    std::uint8_t tos = 0;    ///< for the outer IP header, on UDP
    std::uint64_t peer = 0;  ///< whose share of a slow link it takes, wherever that peer moves

    [[nodiscard]] std::size_t packets() const { return (data.size() + stride - 1) / stride; }
};

struct SendResult {
    std::size_t dropped = 0;   ///< packets that were neither sent nor queued
    std::size_t path_mtu = 0;  ///< the largest outer IP packet that the path takes, if this send found out
};

inline std::size_t packets_in(std::span<const Run> runs) {
    std::size_t count = 0;
    for (const Run& run : runs) count += run.packets();
    return count;
}

}  // namespace vpn
