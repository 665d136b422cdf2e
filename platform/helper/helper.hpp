#pragma once

#include <optional>
#include <string>

#include "platform/host/host.hpp"
#include "platform/process/channel.hpp"

namespace vpn::platform {

struct HelperSetup {
    PolicySource policy_source;
    /// Set for the helper that looks after the namespace of `vpn exec`.
    std::optional<std::string> private_folder;
};

/// The life of the helper process: answers requests until the main process says goodbye or dies, then undoes what it
/// did. It writes a byte to `doorbell` whenever scripts have finished.
void serve_requests(Channel& requests, const Channel& doorbell, const HelperSetup& setup);

}  // namespace vpn::platform
