#pragma once

#include <string>
#include <vector>

/// What `vpn status` and `vpn down` can do about tunnels that are no longer running.
namespace vpn::platform {

/// The names of the tunnels whose kill switch is on in this network namespace, running or not.
/// None without the privilege to look.
std::vector<std::string> engaged_kill_switches();
/// False if that tunnel has none.
bool lift_kill_switch(const std::string& tunnel);

/// Undoes the routes, rules, NAT and DNS of tunnels that were killed together with their helper.
void repair_host();

}  // namespace vpn::platform
