#pragma once

#include <cstdint>

#include "core/base/address.hpp"

namespace vpn {

/// A new flow is held against each in turn, so this bounds what one packet can cost.
inline constexpr std::size_t max_access_rules = 1024;

/// Something that a client may start. An `allow` line makes one for each of its ranges of ports.
struct AccessRule {
    enum class Service : std::uint8_t { any, tcp, udp, tcp_and_udp, icmp };

    Network network;
    Service service = Service::any;
    std::uint16_t first_port = 0;
    std::uint16_t last_port = UINT16_MAX;

    friend bool operator==(const AccessRule&, const AccessRule&) = default;
};

}  // namespace vpn
