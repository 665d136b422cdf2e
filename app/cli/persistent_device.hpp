#pragma once

#include <string>
#include <vector>

/// --mktun and --rmtun, given the other flags. Both throw Error.
namespace vpn::app {

void make_device(const std::vector<std::string>& arguments);
void remove_device(const std::vector<std::string>& arguments);

}  // namespace vpn::app
