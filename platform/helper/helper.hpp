#pragma once

#include <functional>

#include <optional>
#include <string>

#include "platform/helper/plugin_process.hpp"
#include "platform/process/pipe.hpp"

namespace vpn::platform {

/// Reads the configuration afresh. It runs with full privilege in a short-lived child of the helper, in the working
/// directory and with the memory that this process had when the helper started.
using PolicySource = std::function<Policy()>;

struct HelperSetup {
    PolicySource policy_source;
    /// Set for the helper that looks after the namespace of `vpn exec`.
    std::optional<std::string> private_folder;
    PluginMain plugin_main;
};

/// The life of the helper process: answers requests until the main process says goodbye or dies, then undoes what it
/// did. It writes a byte to `doorbell` whenever scripts have finished.
void serve_requests(Pipe& requests, const Pipe& doorbell, const HelperSetup& setup);

}  // namespace vpn::platform
