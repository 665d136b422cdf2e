#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/config/config.hpp"
#include "crypto/totp.hpp"

namespace vpn {

inline constexpr std::size_t max_user_size = 256;
/// In client-config-dir, where the server notes which one-time codes are used up.
inline constexpr std::string_view used_codes_file = ".totp-used";

/// How a server treats one client: its own settings, then the client-config-dir file, then client-connect's output.
struct ClientSettings {
    bool disabled = false;
    std::optional<crypto::TotpSecret> totp;
    std::string user;                      ///< override-username
    std::optional<InterfaceAddress> ipv4;  ///< ifconfig-push; unset: from the pool
    std::optional<InterfaceAddress> ipv6;  ///< its peer is the server's address unless the line names one
    std::optional<IpAddress> ipv4_alias;   ///< what it is told instead, when it is behind `client-nat`
    bool push_ipv4 = true;                 ///< false after `push-remove ifconfig`
    bool push_ipv6 = true;
    std::vector<Network> iroutes;
    std::vector<AccessRule> access;  ///< with none, it may start anything
    /// After push, push-reset and push-remove, and without routes to the client's own `iroutes`.
    std::vector<std::string> pushes;
    LivenessConfig liveness;
    Framing framing = Framing::none;
    std::vector<std::string> ciphers;
    LineSettings line;
    std::vector<std::string> notes;  ///< of the text applied last
};

/// Where a site keeps the files that several clients' files include.
inline constexpr std::string_view group_prefix = "groups/";
/// The folders whose files the helper reads for clients, so that they may be root's alone.
std::vector<std::string> client_file_folders(const Config& server);

/// The settings of a client that has no file.
ClientSettings default_client_settings(const Config& server);

/// Gives the text of a file that a `config` line names, by its absolute path outside any chroot. Throws Error.
using ReadIncluded = std::function<std::string(const std::string& path)>;

/// `earlier` with the directives of one file on top. `source` names it in messages. Throws ConfigError.
ClientSettings apply_client_settings(const Config& server, const ClientSettings& earlier, std::string_view text,
                                     std::string_view source, const ReadIncluded& read);

}  // namespace vpn
