#pragma once

#include "platform/host/journal.hpp"

namespace vpn::platform {

/// Throws an Error that names the sysctl if it is off and cannot be set, as in a container.
void require_forwarding_possible(Family family);
/// Until the last tunnel that needs it has gone. Then each interface has the setting that it was found with.
void enable_forwarding(Journal& journal, Family family);
/// The setting that turns it on, as `sysctl` takes it.
const char* forwarding_sysctl(Family family);
/// Whether the host now passes on what arrives by that device, or would if there were one.
bool forwards_from(const std::string& device, Family family);
/// Whether it would with no tunnel running.
bool host_forwards(const Journal& journal, Family family);
/// Those that would forward IPv4 with no tunnel running, though the host as a whole would not.
std::vector<int> forwarding_devices(const Journal& journal);
/// See request::CheckForwarding.
void warn_unless_forwarded(const Journal& journal, const std::string& device, const std::vector<Network>& networks);

}  // namespace vpn::platform
