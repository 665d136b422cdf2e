#pragma once

#include <functional>
#include <optional>

#include "app/tunnel/context.hpp"
#include "platform/host/settings.hpp"

namespace vpn::app {

class Startup;

struct Surroundings {
    platform::Host& host;
    Startup& startup;
    std::function<Config()> read_config;
    std::function<void()> first_connected;       ///< may be empty
    std::vector<platform::KnownServer> servers;  ///< looked up before a chroot hid the resolver's files
};

/// Runs the control thread: starts the configuration's role, answers signals, and replaces the role on SIGHUP.
/// Without `keys` it first asks for the passphrase. Returns after a clean stop; after any other, throws the Error.
void supervise(const Surroundings& surroundings, Config config, std::optional<Keys> keys);

}  // namespace vpn::app
