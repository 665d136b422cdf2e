#pragma once

#include <string>

#include "core/config/config.hpp"

namespace vpn {

/// What the configuration comes to, in a few lines for people. It holds no secret.
std::string summarise(const Config& config);

}  // namespace vpn
