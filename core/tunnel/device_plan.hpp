#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/tunnel/messages.hpp"

namespace vpn {

namespace crypto {
struct PeerIdentity;
}

/// The far end, as far as it is known. A server of many leaves it empty.
struct DevicePeer {
    std::optional<Endpoint> remote;
    std::shared_ptr<const crypto::PeerIdentity> identity;
};

/// What only the running host can say about a route.
struct RouteFacts {
    std::optional<IpAddress> net_gateway;
    std::optional<IpAddress> net_gateway_ipv6;
    std::map<std::string, std::vector<IpAddress>> hosts;
};

/// What a configuration asks of the host. Under ifconfig-noexec and route-noexec only scripts are told.
struct DevicePlan {
    LinkSettings link;
    std::vector<InterfaceAddress> addresses;
    Routes routes;
    DnsSettings dns;
    std::vector<Network> nat;
    std::vector<Network> beyond;  ///< what clients reach only if the host forwards of its own accord
    effect::ServeNames names;
    Seconds route_delay{0};
    ScriptsConfig scripts;

    Environment settings;         ///< the above, as scripts see it
    Environment route_variables;  ///< route_network_N and its kin, which may be very many
    std::size_t described_routes = 0;
    Environment circumstances;   ///< such as the host's gateway, which change without the device changing
    Environment peer_variables;  ///< likewise
    std::vector<std::string> script_arguments;  ///< of up and down, between the device's name and "init"
};

/// A route to or by an address that is not known, such as `remote_host` before there is one, is left out.
DevicePlan plan_device(const Config& config, const DevicePeer& peer, const RouteFacts& facts);
/// All that lies on the far side of the device.
std::vector<Network> tunnel_networks(const DevicePlan& plan);

}  // namespace vpn
