#pragma once

#include "core/config/config.hpp"
#include "core/peering/push_messages.hpp"
#include "core/server/events.hpp"

/// What follows from a server's pushes when it is its clients' way to other networks.
namespace vpn {

bool pushes_name_server(const PushedOptions& pushes);

/// Where a server may answer DNS queries: at its tunnel address, under `name-server`, or under `nat` unless it pushes
/// that as the address of some other program.
std::optional<IpAddress> own_name_server(const Config& config);

/// Adds `name_server` for a client that would otherwise send everything through the tunnel with nobody to ask. Under
/// `name-server` every client gets it, ahead of the other pushed servers, since a client takes the first denial as
/// final.
PushedOptions with_name_server(const Config& config, PushedOptions pushes, const std::optional<IpAddress>& name_server,
                               const ClientInfo& client);
/// Those other servers, to which `name-server` passes that client's other queries.
std::vector<Endpoint> upstream_name_servers(const Config& config, const PushedOptions& pushes);

/// What the pushes draw into the tunnel that lies outside `tunnel_networks`, in the families that the tunnel carries.
std::vector<Network> networks_beyond(const Config& config, const std::vector<Network>& tunnel_networks);

}  // namespace vpn
