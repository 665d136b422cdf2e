#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/config/config.hpp"
#include "platform/host/script.hpp"
#include "platform/host/settings.hpp"

namespace vpn {
namespace crypto {
struct PeerIdentity;
}
}  // namespace vpn

namespace vpn::app {

/// The far end, as far as it is known. A server leaves it empty.
struct DevicePeer {
    std::optional<Endpoint> remote;
    std::shared_ptr<const crypto::PeerIdentity> identity;
    std::vector<IpAddress> servers;  ///< everywhere that the tunnel's own packets may go
};

/// What only the running host can say about a route.
struct RouteFacts {
    std::optional<IpAddress> net_gateway;
    std::optional<IpAddress> net_gateway_ipv6;
    std::function<std::vector<IpAddress>(const std::string& name, Family)> resolve;
};

/// What a configuration asks of the host. Under ifconfig-noexec and route-noexec only scripts are told.
struct DevicePlan {
    platform::LinkSettings link;
    std::vector<platform::InterfaceAddress> addresses;
    platform::Routes routes;
    platform::DnsSettings dns;
    std::vector<Network> nat;
    Seconds route_delay{0};
    ScriptsConfig scripts;

    platform::Environment settings;       ///< all of the above, as scripts see it
    platform::Environment circumstances;  ///< the peer and the host's gateway, which change without the device changing
    std::vector<std::string> script_arguments;  ///< of up and down, between the device's name and "init"
};

/// A route to or by an address that is not known, such as `remote_host` before there is one, is left out.
DevicePlan plan_device(const Config& config, const DevicePeer& peer, const RouteFacts& facts);

}  // namespace vpn::app
