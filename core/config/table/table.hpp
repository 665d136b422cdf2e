#pragma once

#include <span>
#include <string_view>

#include "core/config/table/draft.hpp"

/// The one table of directives. Files, flags, pushes, the help and the reference page all go by it.
///   tokeniser -> Directive -> its row: place, arity, handler -> Draft -> resolve() -> Config
/// A handler only notes what was said. Defaults, and checks that take several directives, wait for resolve().
namespace vpn::options {

/// One use of a directive, as its handler sees it.
struct Use {
    const Directive& line;
    Draft& draft;
    Config& config;  ///< the draft's
};

using Traits = unsigned;
// Where it may stand.
inline constexpr Traits in_main = 1U << 0;  ///< the command line and configuration files
inline constexpr Traits in_block = 1U << 1;
inline constexpr Traits in_push = 1U << 2;
inline constexpr Traits in_client_file = 1U << 3;
inline constexpr Traits per_link = in_main | in_block;
inline constexpr Traits pushable = in_main | in_push;
// What it is.
inline constexpr Traits holds_file = 1U << 4;    ///< may be an inline block
inline constexpr Traits is_routing = 1U << 5;    ///< route-nopull bars it from a push
inline constexpr Traits is_vital = 1U << 6;      ///< the tunnel cannot work if a pushed one is skipped
inline constexpr Traits is_extension = 1U << 7;  ///< OpenVPN does not have it
// What it makes no sense without.
inline constexpr Traits needs_handshake = 1U << 8;
inline constexpr Traits needs_certificates = 1U << 9;
inline constexpr Traits needs_server = 1U << 10;
// How a change reaches a running server. With none of these it takes a restart, as by SIGHUP.
inline constexpr Traits live = 1U << 11;         ///< a reload puts it in force at once
inline constexpr Traits new_clients = 1U << 12;  ///< likewise, but connected clients keep what they agreed
inline constexpr Traits per_process = 1U << 13;  ///< not even SIGHUP changes it

enum class Tier : std::uint8_t {
    supported,
    needless,  ///< asks for what is always so
    ignored,   ///< harmless to skip; gets a note
    refused,
};

struct Option {
    /// Outside the supported tier there may be several, between spaces, and `WORD-*` matches any ending.
    std::string_view name;
    std::string_view usage;  ///< also gives the arity: brackets mark what is optional, and ... what may repeat
    Traits traits;
    std::string_view help;           ///< for a directive that is ignored or refused, the reason
    void (*handler)(Use) = nullptr;  ///< outside the supported tier, a handler writes its own note or refusal
    Tier tier = Tier::supported;
};

struct Subject {
    std::string_view title;
    std::span<const Option> options;
};

extern const Subject role_options;
extern const Subject link_options;
extern const Subject proxy_options;
extern const Subject liveness_options;
extern const Subject device_options;
extern const Subject route_options;
extern const Subject dns_options;
extern const Subject certificate_options;
extern const Subject external_key_options;
extern const Subject control_channel_options;
extern const Subject data_channel_options;
extern const Subject credential_options;
extern const Subject server_options;
extern const Subject client_file_options;
extern const Subject access_options;
extern const Subject push_options;
extern const Subject script_options;
extern const Subject process_options;
extern const Subject management_options;
extern const Subject ignored_options;
extern const Subject refused_options;

/// All of the above.
std::span<const Subject> subjects();
const Option* find_option(std::string_view name);
/// The error for a name that is not in the table, with the nearest one that is.
ConfigError unknown_directive(const Directive& line);

/// Lets the profile stand after a flag, as in `--verb 4 work.ovpn`: makes a directive of it, if none names a file.
void separate_profile(std::vector<Directive>& flags);

/// Throws ConfigError if the draft has `allow`, and this device cannot enforce it.
void check_access_rules(const Draft& draft, DeviceType device);

/// Takes a leading `setenv opt` off the directive, and says whether there was one.
bool strip_optional_prefix(Directive& line);

/// Checks the directive's place and arity, and runs its handler. Throws ConfigError.
/// An unknown one is an error too, unless it is `optional` or the draft allows it.
void apply_directive(Draft& draft, const Directive& line, bool optional);

}  // namespace vpn::options
