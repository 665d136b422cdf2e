#pragma once

#include "platform/helper/plugin_process.hpp"

namespace vpn::app {

/// The path of a module, which is sought in the folders of OpenVPN's packages unless its name is absolute. Throws Error
/// if it is in none.
std::string find_plugin(const std::string& name);

/// A platform::PluginMain.
void serve_plugin(const platform::Command& module, platform::Pipe& calls);

}  // namespace vpn::app
