#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/host.hpp"

/// Network interfaces and their addresses. Functions that return an int return 0 or an errno.
namespace vpn::platform {

inline constexpr int loopback_index = 1;

struct LinkState {
    int index = 0;
    LinkSettings settings;
    std::uint32_t group = 0;
    bool up = false;

    friend bool operator==(const LinkState&, const LinkState&) = default;
};

struct LinkReport {
    std::string name;
    LinkState state;
    std::uint64_t transmit_drops = 0;
    std::string kind;          ///< such as "bridge", "tun" or "tap"; empty for hardware
    bool is_enslaved = false;  ///< to a bridge or VRF
};

std::optional<LinkReport> find_link(int index);
std::optional<LinkReport> find_link(const std::string& name);
std::vector<LinkReport> list_links();
[[nodiscard]] int set_link_state(const LinkState& state);

struct LinkAddress {
    int device = 0;
    InterfaceAddress address;

    /// What the address makes reachable without a gateway.
    [[nodiscard]] Network subnet() const;

    friend bool operator==(const LinkAddress&, const LinkAddress&) = default;
};

/// Usable at once: IPv6 skips duplicate detection.
[[nodiscard]] int add_address(const LinkAddress& address);
int delete_address(const LinkAddress& address);
/// Those of every interface, but for loopback and link-local ones.
std::vector<LinkAddress> list_addresses();

}  // namespace vpn::platform
