#pragma once

#include "platform/host/journal.hpp"

namespace vpn::platform {

/// A strict filter checks the server's packets against routes that lead into the tunnel, and drops them.
/// Warns if it cannot be loosened.
void loosen_reverse_path_filter(Journal& journal);

void enable_forwarding(Journal& journal, Family family);
/// Whether it would with no tunnel running.
bool host_forwards(const Journal& journal, Family family);

}  // namespace vpn::platform
