#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "platform/io/tun.hpp"

/// Devices that outlive the process that made them. Both functions need privilege and throw Error.
namespace vpn::platform {

struct PersistentTunSettings {
    std::optional<std::uint32_t> owner;  ///< a user who may then open it without privilege
    std::optional<std::uint32_t> group;
    std::optional<std::array<std::uint8_t, 6>> mac_address;
};

/// Returns the device's name.
std::string make_persistent_tun(const TunRequest& request, const PersistentTunSettings& settings);
void remove_persistent_tun(const TunRequest& request);

}  // namespace vpn::platform
