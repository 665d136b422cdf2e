#pragma once

#include <string>

/// `vpn doctor` gathers facts, and core/doctor/ judges them. It reads the host's routes, firewall and resolver, and
/// then
///   for a running tunnel:  asks it over the control socket, pings its far end, and queries its name servers
///   for a profile:         gives up privilege, and makes a Trial of each of its remotes at once
/// It changes nothing, and every wait ends at one deadline.
namespace vpn::app {

/// vpn doctor [TUNNEL|FILE] [--json]. Returns the exit status. Throws Error if there is nothing to examine.
int run_doctor(const std::string& name, bool json);

}  // namespace vpn::app
