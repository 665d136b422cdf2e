#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace vpn {

/// Why the data plane dropped a packet.
enum class Drop : std::uint8_t {
    malformed,       ///< too short, or not a packet of the kind that the device carries
    unknown_peer,    ///< no peer has this id or address, or the peer may not float to it
    no_key,          ///< the key id is unknown, or there is no usable key to send with
    forged,          ///< it failed to authenticate or decrypt
    replayed,        ///< seen before, or too old to tell
    bad_framing,     ///< compression framing or fragment header
    spoofed_source,  ///< the inner source address is not the peer's
    no_route,        ///< no peer has the inner destination, or the peer has no path yet
    routing_loop,    ///< one of the tunnel's own packets came back through the device
    too_big,
    send_failed,  ///< the link refused it, or had no room
    shaped,       ///< to slow down a flow that sends more than the shaper lets through
    denied,       ///< by the peer's access rules
};
inline constexpr std::size_t drop_reasons = static_cast<std::size_t>(Drop::denied) + 1;

/// The enumerator's name, as status reports and metrics show it.
std::string_view name_of(Drop reason);

/// Data-channel counters. "In" is from the network.
struct Traffic {
    std::uint64_t packets_in = 0;
    std::uint64_t packets_out = 0;
    std::uint64_t bytes_in = 0;  ///< of tunnel packets, pings included
    std::uint64_t bytes_out = 0;
    std::uint64_t inner_bytes_in = 0;  ///< of the packets that they carried, pings left out
    std::uint64_t inner_bytes_out = 0;
    std::uint64_t packets_repaired = 0;  ///< inner packets that were lost on the way in, and recovered
    std::array<std::uint64_t, drop_reasons> drops{};

    void count(Drop reason, std::uint64_t packets = 1) { drops[static_cast<std::size_t>(reason)] += packets; }
    [[nodiscard]] std::uint64_t dropped(Drop reason) const { return drops[static_cast<std::size_t>(reason)]; }
    [[nodiscard]] std::uint64_t packets_understood() const { return packets_in - dropped(Drop::bad_framing); }
    Traffic& operator+=(const Traffic& other);
};

}  // namespace vpn
