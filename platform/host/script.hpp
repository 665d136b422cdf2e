#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace vpn::platform {

enum class Hook : std::uint8_t {
    up,
    down,
    route_up,
    route_pre_down,
    ipchange,
    tls_verify,
    user_pass_verify,
    client_connect,
    client_disconnect,
    learn_address,
    dns_up,
    dns_down,
};

/// As in $script_type: "route-up", "user-pass-verify".
std::string_view script_type(Hook hook);

using Environment = std::vector<std::pair<std::string, std::string>>;

/// One run of a hook's command. The helper adds $script_type and the policy's variables, and it makes, names and
/// removes the hook's files: $auth_control_file and $auth_failed_reason_file for user_pass_verify; the last argument,
/// $client_connect_config_file and $client_connect_deferred_file for client_connect.
struct Script {
    Hook hook = Hook::up;
    std::vector<std::string> arguments;  ///< appended to the policy's command
    /// Only names that OpenVPN documents get through. Control characters in values and arguments become '_'.
    Environment environment;
    /// Put in a private file whose path becomes the last argument: the two lines of `via-file`.
    std::optional<std::string> input_file;
};

/// About how much memory it takes.
std::size_t script_size(const Script& script);

/// The final verdict: a deferred one has been waited for.
struct ScriptResult {
    bool success = false;
    std::string problem;    ///< for the log: "exited with status 1", "took longer than 30 s"
    std::string output;     ///< client_connect: its directives. user_pass_verify: the reason to give the client
    bool is_fault = false;  ///< it could not run, or crashed, so its failure is no verdict

    static ScriptResult fault(std::string problem) { return {false, std::move(problem), {}, true}; }
};

}  // namespace vpn::platform
