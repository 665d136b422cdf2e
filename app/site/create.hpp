#pragma once

#include <optional>

#include "app/site/commands.hpp"
#include "core/base/address.hpp"
#include "core/base/time.hpp"

namespace vpn::app {

/// What `vpn init` was asked for, checked, so that no value can break out of its line in a configuration.
struct SitePlan {
    std::string host;
    std::uint16_t port = 0;
    Transport transport = Transport::udp;
    std::optional<std::uint16_t> tcp_port;  ///< beside UDP
    Network network;
    std::optional<Network> network6;
    std::vector<Network> routes;
    std::vector<IpAddress> dns;
    bool full_tunnel = false;
    bool nat = false;
};

/// Throws ConfigError.
SitePlan plan_site(const InitOptions& options);

std::string server_config_text(const SitePlan& plan);
/// What every profile starts with.
std::string client_config_text(const SitePlan& plan);

/// Makes a site in a folder that is new or empty, or that an interrupted run left. It becomes a site in one last
/// step, and a failure takes back what was written. Throws Error.
void create_site(const std::string& dir, const SitePlan& plan, UnixTime now);

}  // namespace vpn::app
