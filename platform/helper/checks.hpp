#pragma once

#include "platform/helper/protocol.hpp"
#include "platform/process/child.hpp"

/// The line between the process that reads the network and root. Nothing here touches the host.
namespace vpn::platform {

/// Throws unless the policy allows the request and its sizes are sane. Before there is a policy, only setting one
/// and leaving are allowed.
void check_request(const Request& request, const std::optional<Policy>& policy);

/// About how much memory it takes.
std::size_t script_size(const Script& script);

/// Whether the main process may set this variable for a script. Shells, loaders and interpreters obey too many
/// (LD_PRELOAD, BASH_ENV, PERL5OPT, http_proxy) to list those that it may not.
bool is_script_variable(std::string_view name);

/// The command for a script that has been checked, but for its temporary files.
Command script_command(const Script& script, const Policy& policy);

}  // namespace vpn::platform
