#pragma once

namespace vpn {
struct Config;
}

namespace vpn::app {

/// Throws ConfigError if a script cannot be run or a folder is missing, which would otherwise show only much later.
void check_paths(const Config& config);

}  // namespace vpn::app
