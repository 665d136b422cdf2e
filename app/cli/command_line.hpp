#pragma once

#include <string>
#include <vector>

namespace vpn::app {

/// Does what the arguments (without the program's name) ask for, reports any fault, and returns the exit status.
int run_command_line(const std::vector<std::string>& arguments);

}  // namespace vpn::app
