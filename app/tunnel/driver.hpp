#pragma once

#include <functional>

#include "core/tunnel/messages.hpp"

namespace vpn::platform {
class CardProcess;
class Host;
}  // namespace vpn::platform

namespace vpn::app {

class Startup;

struct Surroundings {
    platform::Host& host;
    Startup& startup;
    std::function<Config()> read_config;
    std::function<void()> first_connected;  ///< may be empty
    platform::CardProcess* card = nullptr;  ///< if the key is on one
};

/// Runs the control thread, which decides nothing: it turns signals, packets, finished scripts and one timer into a
/// Tunnel's inputs, carries out its effects, and starts the next Tunnel when one ends in a Restart.
/// Returns after a clean stop; after any other, throws the Error.
void drive_tunnel(const Surroundings& surroundings, const Config& config, Memory memory);

}  // namespace vpn::app
