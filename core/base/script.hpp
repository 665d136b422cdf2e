#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace vpn {

/// A moment at which a script may run. Each has a row in `hooks`, and a directive in the option table.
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

struct HookTraits {
    enum Flag : unsigned {
        of_device = 1U << 0,   ///< sets the device up or takes it down, and so is told of every route
        privileged = 1U << 1,  ///< OpenVPN runs it before `user` takes effect, so it keeps the starting user
        undoes = 1U << 2,      ///< may undo what another did, so it is run even if the main process has died
        judges = 1U << 3,      ///< only gives a verdict on a peer, so a stop need not wait for it
    };

    Hook hook;
    std::string_view type;  ///< as in $script_type
    unsigned flags = 0;
};

inline constexpr std::array<HookTraits, 12> hooks{{
    {Hook::up, "up", HookTraits::of_device | HookTraits::privileged},
    {Hook::down, "down", HookTraits::of_device | HookTraits::undoes},
    {Hook::route_up, "route-up", HookTraits::of_device | HookTraits::privileged},
    {Hook::route_pre_down, "route-pre-down", HookTraits::of_device | HookTraits::undoes},
    {Hook::ipchange, "ipchange", HookTraits::privileged},
    {Hook::tls_verify, "tls-verify", HookTraits::judges},
    {Hook::user_pass_verify, "user-pass-verify", HookTraits::judges},
    {Hook::client_connect, "client-connect"},
    {Hook::client_disconnect, "client-disconnect", HookTraits::undoes},
    {Hook::learn_address, "learn-address", HookTraits::undoes},
    {Hook::dns_up, "dns-up", HookTraits::of_device | HookTraits::privileged},
    {Hook::dns_down, "dns-down", HookTraits::of_device | HookTraits::privileged | HookTraits::undoes},
}};
static_assert(std::ranges::all_of(hooks,
                                  [](const HookTraits& row) { return &row == &hooks.at(std::size_t(row.hook)); }));

inline std::string_view script_type(Hook hook) {
    return hooks.at(static_cast<std::size_t>(hook)).type;
}

inline bool has_trait(Hook hook, HookTraits::Flag flag) {
    return (hooks.at(static_cast<std::size_t>(hook)).flags & flag) != 0;
}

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

/// The final verdict: a deferred one has been waited for.
struct ScriptResult {
    bool success = false;
    std::string problem;    ///< for the log: "exited with status 1", "took longer than 30 s"
    std::string output;     ///< client_connect: its directives. user_pass_verify: the reason to give the client
    bool is_fault = false;  ///< it could not run, or crashed, so its failure is no verdict

    static ScriptResult fault(std::string problem) { return {false, std::move(problem), {}, true}; }
};

}  // namespace vpn
