#pragma once

#include <array>

#include "core/config/model/process.hpp"

namespace vpn {

/// Every member of ScriptsConfig that can hold a command.
inline constexpr std::array script_hooks{
    &ScriptsConfig::up,
    &ScriptsConfig::down,
    &ScriptsConfig::route_up,
    &ScriptsConfig::route_pre_down,
    &ScriptsConfig::ipchange,
    &ScriptsConfig::tls_verify,
    &ScriptsConfig::auth_user_pass_verify,
    &ScriptsConfig::client_connect,
    &ScriptsConfig::client_disconnect,
    &ScriptsConfig::learn_address,
    &ScriptsConfig::dns_updown,
};

}  // namespace vpn
