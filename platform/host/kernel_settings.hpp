#pragma once

#include "platform/host/journal.hpp"

namespace vpn::platform {

void enable_forwarding(Journal& journal, Family family);
/// Whether it would with no tunnel running.
bool host_forwards(const Journal& journal, Family family);

}  // namespace vpn::platform
