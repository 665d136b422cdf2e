#pragma once

#include <string>

#include "app/ops/control_client.hpp"

/// The subcommands that talk to running tunnels. Each prints its result, or throws Error.
/// `tunnel` is a name that `vpn status` shows; it may be empty when only one tunnel fits.
namespace vpn::app {

/// Throws Error unless exactly one fits.
RunningTunnel tunnel_meant(const FoundTunnels& found, const std::string& name);
/// Throws Error if it has gone.
std::string ask_running_tunnel(const RunningTunnel& tunnel, std::string_view request);
/// Those that are on with no tunnel to lift them, and that go by `name` if that is given.
std::vector<std::string> left_kill_switches(const std::vector<RunningTunnel>& running, const std::string& name);

/// vpn status [TUNNEL] [--json]. With no name it shows all.
void run_status(const std::string& tunnel, bool json);

/// vpn down [TUNNEL]. Returns once the host is restored; also lifts a kill switch that a crash left.
void run_down(const std::string& tunnel);

/// vpn kick CLIENT [--tunnel TUNNEL]
void run_kick(const std::string& client, const std::string& tunnel);

/// vpn reload [TUNNEL]
void run_reload(const std::string& tunnel);

}  // namespace vpn::app
