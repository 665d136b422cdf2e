#pragma once

#include <string>
#include <vector>

namespace vpn::app {

/// `vpn exec`: runs the command `words` in a network namespace whose only way out is the tunnel, and returns its exit
/// status, or the tunnel's if that never came up. Call it before any thread exists.
int run_exec(const std::vector<std::string>& tunnel_arguments, const std::vector<std::string>& words);

}  // namespace vpn::app
