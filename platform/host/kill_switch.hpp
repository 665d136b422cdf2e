#pragma once

#include <string>
#include <vector>

#include "core/base/host.hpp"
#include "platform/host/firewall.hpp"

/// A kill switch belongs to a tunnel's name and is in no journal: it is meant to outlive the tunnel.
/// leftovers.hpp lists and lifts them.
namespace vpn::platform {

/// A running tunnel's sole right to the kill switch of its name. Giving it up leaves the switch as it is.
class KillSwitch {
public:
    /// Throws Error if another running tunnel has it: the first to stop would lift it under the other.
    KillSwitch(std::string tunnel, KeptTables& tables);
    ~KillSwitch();

    void engage(const std::vector<std::uint32_t>& marks, const std::vector<KnownServer>& servers);

private:
    std::string tunnel_;
    KeptTables& tables_;
    Fd lock_;
};

/// What the tunnel's kill switch was last given, if it is still on.
std::optional<std::vector<KnownServer>> kill_switch_servers(const std::string& tunnel);

}  // namespace vpn::platform
