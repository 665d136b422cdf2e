#pragma once

#include <string>
#include <vector>

namespace vpn::app {

/// --test-crypto, given the other flags: passes a packet of every size through each cipher and back. Throws Error.
void test_crypto(const std::vector<std::string>& arguments);

}  // namespace vpn::app
