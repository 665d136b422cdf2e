#pragma once

#include <string>
#include <vector>

namespace vpn::app {

const std::vector<std::string>& subcommand_names();

/// Runs the subcommand that the first argument names, and returns the exit status. Throws Error.
int run_subcommand(const std::vector<std::string>& arguments);

}  // namespace vpn::app
