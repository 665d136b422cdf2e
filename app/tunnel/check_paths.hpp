#pragma once

#include "core/config/faults.hpp"

namespace vpn {
struct Config;
}

namespace vpn::app {

/// Checks that the scripts and folders that a configuration names exist, and adds a warning for each secret that others
/// can read. Its faults are ConfigErrors.
void check_paths(Config& config, const FaultHandler& on_fault);

}  // namespace vpn::app
