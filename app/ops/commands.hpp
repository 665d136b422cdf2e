#pragma once

#include <string>

/// The subcommands that talk to running tunnels. Each prints its result, or throws Error.
/// `tunnel` is a name that `vpn status` shows; it may be empty when only one tunnel fits.
namespace vpn::app {

struct StatusOptions {
    std::string tunnel;  ///< empty for all
    bool json = false;
};
/// vpn status [TUNNEL] [--json]
void run_status(const StatusOptions& options);

/// vpn down [TUNNEL]. Returns once the host is restored; also lifts a kill switch that a crash left.
void run_down(const std::string& tunnel);

/// vpn kick CLIENT [--tunnel TUNNEL]
void run_kick(const std::string& client, const std::string& tunnel);

/// vpn reload [TUNNEL]
void run_reload(const std::string& tunnel);

}  // namespace vpn::app
