#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/config/config.hpp"

namespace vpn {

/// The most options that one push may hold, over all its continuations.
inline constexpr std::size_t max_pushed_options = 65536;

/// A client's own configuration with a server's whole push applied, one option to a string.
/// The result's `notes` and `warnings` are only those of this push; an option that is unknown, not allowed or
/// malformed becomes one. Throws ConfigError if the tunnel could not work, or if `pull-filter reject` matches.
Config apply_push(const Config& own, std::span<const std::string> options);

/// The name that a pushed option starts with.
std::string_view pushed_option_name(std::string_view option);

/// The option that gives a client this address: "ifconfig ..." or "ifconfig-ipv6 ...".
std::string ifconfig_option(const InterfaceAddress& address);
/// "route ..." or "route-ipv6 ...", in the form that every OpenVPN reads.
std::string route_option(const Network& network);

}  // namespace vpn
