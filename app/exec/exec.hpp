#pragma once

#include <string>
#include <vector>

namespace vpn::app {

struct ExecOptions {
    std::vector<std::string> tunnel_arguments;  ///< what stands before the `--`
    std::vector<std::string> command;
};

/// `vpn exec`: runs the command in a network namespace whose only way out is the tunnel, and returns its exit status,
/// or the tunnel's if that never came up. Call it before any thread exists.
int run_exec(const ExecOptions& options);

}  // namespace vpn::app
