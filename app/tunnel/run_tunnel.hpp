#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "platform/helper/host.hpp"

namespace vpn {
struct Config;
}

namespace vpn::app {

/// What `vpn exec` does differently.
struct RunOptions {
    /// Empty for the usual helper. A tunnel with another leaves the host alone, so its profile may run many times.
    std::function<std::unique_ptr<platform::Host>(const platform::PolicySource&)> start_host;
    /// After every reading of the configuration, the helper's included.
    std::function<void(Config&)> adjust_config;
    /// Once, when addresses, routes and DNS are set and the tunnel first carries traffic.
    std::function<void()> connected;
};

/// Runs the tunnel that the flags describe until it ends, and returns the exit status once the host is restored.
/// Call it before any thread exists. A fault found before the log is set up is thrown as an Error.
int run_tunnel(const std::vector<std::string>& arguments, const RunOptions& options = {});

}  // namespace vpn::app
