#pragma once

#include <optional>
#include <string_view>

#include "core/config/config.hpp"

namespace vpn::app {

/// The first of the settings that are built into open sockets, the device or running clients and that differs.
std::optional<std::string_view> needs_restart(const Config& running, const Config& wanted);

}  // namespace vpn::app
