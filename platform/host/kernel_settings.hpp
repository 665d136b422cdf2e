#pragma once

#include "platform/host/journal.hpp"

namespace vpn::platform {

/// Throws an Error that names the sysctl if it is off and cannot be set, as in a container.
void require_forwarding_possible(Family family);
/// Until the last tunnel that needs it has gone. Then each interface has the setting that it was found with.
void enable_forwarding(Journal& journal, Family family);
/// Whether it would with no tunnel running.
bool host_forwards(const Journal& journal, Family family);
/// See request::CheckForwarding.
void warn_unless_forwarded(const Journal& journal, const std::string& device, const std::vector<Network>& networks);

}  // namespace vpn::platform
