#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "platform/fd.hpp"

namespace vpn::platform {

/// The gso_max_segs to give the device: so many full-size segments fit one UDP GSO send, so that one read from the
/// device becomes one send here and one merged write at the peer.
inline constexpr unsigned tun_gso_max_segments = 44;

struct TunRequest {
    std::string name;  ///< "tun" or "tap" for the first free number, else the exact name, which may exist already
    bool tap = false;
    std::size_t queues = 1;
    std::string node = "/dev/net/tun";
};

struct Tun {
    std::string name;
    std::vector<Fd> queues;  ///< fewer than asked for if the device or the kernel allows only one
};

/// Creates the device or attaches to a persistent one. The queues are non-blocking, carry virtio-net headers and
/// have every offload off. Needs privilege; throws Error with the cause and the fix.
Tun open_tun(const TunRequest& request);

// Devices that outlive the process that made them. Both functions need privilege and throw Error.

struct PersistentTunSettings {
    std::optional<std::uint32_t> owner;  ///< a user who may then open it without privilege
    std::optional<std::uint32_t> group;
    std::optional<std::array<std::uint8_t, 6>> mac_address;
};

/// Returns the device's name.
std::string make_persistent_tun(const TunRequest& request, const PersistentTunSettings& settings);
void remove_persistent_tun(const TunRequest& request);

}  // namespace vpn::platform
