#pragma once

#include <string>
#include <vector>

namespace vpn::app {

/// --check, given the other flags: loads everything and prints what it understood. It needs no privilege, and does not
/// prompt, resolve names, run scripts or create files. Throws Error.
void run_check(const std::vector<std::string>& arguments);

}  // namespace vpn::app
