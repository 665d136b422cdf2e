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

/// A moment at which scripts and plugins may run. Each has a row in `hooks`, and most a directive in the option table.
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
    challenge_response,
    client_key_verify,
    // The rest are for plugins alone.
    tls_final,
    client_connect_v2,  ///< client_connect, answered with no files
    started,            ///< the moment at which OpenVPN gives up root
    client_gone,        ///< nothing more will be asked about this client
};

struct HookTraits {
    enum Flag : unsigned {
        of_device = 1U << 0,   ///< sets the device up or takes it down, and so is told of every route
        privileged = 1U << 1,  ///< OpenVPN runs it before `user` takes effect, so it keeps the starting user
        undoes = 1U << 2,      ///< may undo what another did, so it is run even if the main process has died
        judges = 1U << 3,      ///< only gives a verdict on a peer, so a stop need not wait for it
        informs = 1U << 4,     ///< a failure changes nothing, so the others still run
    };

    Hook hook;
    std::string_view type;  ///< as in $script_type
    unsigned flags = 0;
};

inline constexpr std::array<HookTraits, 18> hooks{{
    {Hook::up, "up", HookTraits::of_device | HookTraits::privileged},
    {Hook::down, "down", HookTraits::of_device | HookTraits::undoes},
    {Hook::route_up, "route-up", HookTraits::of_device | HookTraits::privileged | HookTraits::informs},
    {Hook::route_pre_down, "route-pre-down", HookTraits::of_device | HookTraits::undoes},
    {Hook::ipchange, "ipchange", HookTraits::privileged | HookTraits::informs},
    {Hook::tls_verify, "tls-verify", HookTraits::judges},
    {Hook::user_pass_verify, "user-pass-verify", HookTraits::judges},
    {Hook::client_connect, "client-connect"},
    {Hook::client_disconnect, "client-disconnect", HookTraits::undoes},
    {Hook::learn_address, "learn-address", HookTraits::undoes},
    {Hook::dns_up, "dns-up", HookTraits::of_device | HookTraits::privileged},
    {Hook::dns_down, "dns-down", HookTraits::of_device | HookTraits::privileged | HookTraits::undoes},
    {Hook::challenge_response, "client-crresponse", HookTraits::judges},
    {Hook::client_key_verify, "tls-crypt-v2-verify", HookTraits::judges},
    {Hook::tls_final, "tls-final", HookTraits::judges},
    {Hook::client_connect_v2, "client-connect"},
    {Hook::started, "start", HookTraits::informs},
    {Hook::client_gone, "client-destructor", HookTraits::undoes},
}};
static_assert(std::ranges::all_of(hooks,
                                  [](const HookTraits& row) { return &row == &hooks.at(std::size_t(row.hook)); }));

/// A bit for each Hook.
using HookSet = std::uint32_t;

constexpr HookSet bit_of(Hook hook) {
    return HookSet{1} << static_cast<unsigned>(hook);
}

inline std::string_view script_type(Hook hook) {
    return hooks.at(static_cast<std::size_t>(hook)).type;
}

inline bool has_trait(Hook hook, HookTraits::Flag flag) {
    return (hooks.at(static_cast<std::size_t>(hook)).flags & flag) != 0;
}

using Environment = std::vector<std::pair<std::string, std::string>>;

struct ClientHandshake {
    std::uint64_t client = 0;
    std::uint32_t handshake = 0;  ///< counts from 0

    friend bool operator==(const ClientHandshake&, const ClientHandshake&) = default;
};

/// One run of a hook's command, or one call to a plugin. The helper adds $script_type and the policy's variables, and
/// it makes, names and removes the hook's files: $auth_control_file, $auth_pending_file and $auth_failed_reason_file
/// for user_pass_verify, which challenge_response shares; the last argument, $client_connect_config_file and
/// $client_connect_deferred_file for client_connect.
struct Script {
    Hook hook = Hook::up;
    std::vector<std::string> arguments;  ///< appended to the policy's command
    /// Only names that OpenVPN documents get through. Control characters in values and arguments become '_'.
    Environment environment;
    /// Put in a private file whose path becomes the last argument, or $metadata_file for client_key_verify.
    std::optional<std::string> input_file;
    std::string certificate;  ///< tls_verify's, in PEM, if a plugin or tls-export-cert wants it
    std::optional<ClientHandshake> about;
    std::optional<std::uint8_t> plugin;  ///< which of the configuration's; nothing for the script
};

/// A verdict on a login that waits for its user to do something.
struct PendingLogin {
    std::uint32_t seconds = 0;
    std::string method;  ///< that the client must offer in IV_SSO, unless it is empty
    std::string text;    ///< for the client: "WEB_AUTH::https://..."

    /// The longest that fits OpenVPN's control message, after "INFO_PRE,".
    static constexpr std::size_t max_text_size = 1014;
    /// From the three lines of an auth_pending_file. Nothing if they are malformed.
    static std::optional<PendingLogin> parse(std::string_view file);
};

/// A verdict, for which a deferred one has been waited; or word that it is pending, and will follow.
struct ScriptResult {
    bool success = false;
    std::string problem;    ///< for the log: "exited with status 1", "took longer than 30 s"
    std::string output;     ///< of a success, directives for the client; of a refused login, the reason to give it
    bool is_fault = false;  ///< it could not run, or crashed, so its failure is no verdict
    std::optional<PendingLogin> pending;

    static ScriptResult fault(std::string problem) { return {false, std::move(problem), {}, true}; }
};

}  // namespace vpn
