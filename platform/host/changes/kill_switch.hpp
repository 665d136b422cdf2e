#pragma once

#include <string>
#include <vector>

#include "platform/host/changes/kept_tables.hpp"
#include "platform/host/settings.hpp"

/// A kill switch belongs to a tunnel's name and is in no journal: it is meant to outlive the tunnel.
/// leftovers.hpp lists and lifts them.
namespace vpn::platform {

std::string kill_switch_table(const std::string& tunnel);

void engage_kill_switch(KeptTables& tables, const std::string& tunnel, const std::vector<std::uint32_t>& marks,
                        const std::vector<KnownServer>& servers);
/// What the tunnel's kill switch was last given, if it is still on.
std::optional<std::vector<KnownServer>> kill_switch_servers(const std::string& tunnel);

}  // namespace vpn::platform
