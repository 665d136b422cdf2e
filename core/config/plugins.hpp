#pragma once

#include "core/config/config.hpp"

namespace vpn {

/// Narrows each plugin's hooks to those that it took when it was opened. Throws ConfigError if the configuration
/// counted on a plugin to check passwords, and none does.
void settle_plugin_hooks(Config& config, const std::vector<HookSet>& taken);

}  // namespace vpn
