#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/address.hpp"
#include "core/base/script.hpp"
#include "core/base/time.hpp"
#include "crypto/secret.hpp"

namespace vpn {

struct ScriptCommand {
    std::string where;               ///< for ConfigError: "work.ovpn:12: up"
    std::vector<std::string> words;  ///< the program, by its absolute path, and its own arguments
};

inline constexpr Seconds usual_script_time{30};

/// A hook is set only if script-security allows it to run.
struct ScriptsConfig {
    std::map<Hook, ScriptCommand> commands;

    bool password_via_file = false;         ///< else via-env
    bool passwords_in_environment = false;  ///< script-security 3
    bool down_before_close = false;         ///< down-pre
    bool run_on_restart = false;            ///< up-restart
    bool delay_up = false;                  ///< up-delay: open the device only once the peer has answered
    std::optional<Seconds> time_limit;      ///< script-timeout
    std::string temporary_directory = "/tmp";
    std::map<std::string, std::string> environment;  ///< setenv, and setenv-safe with its OPENVPN_ prefix

    /// Null if there is none. `dns-updown` is filed under dns_up, and serves dns_down too.
    [[nodiscard]] const ScriptCommand* find(Hook hook) const {
        const auto found = commands.find(hook == Hook::dns_down ? Hook::dns_up : hook);
        return found == commands.end() ? nullptr : &found->second;
    }
    [[nodiscard]] bool has(Hook hook) const { return find(hook) != nullptr; }
};

/// What may be used where the kernel has it. `--no-offload NAME...` clears them.
struct OffloadConfig {
    bool checksum = true;  ///< TUN checksum offload, which tso and uso need
    bool tso = true;
    bool uso = true;
    bool gso = true;
    bool gro = true;

    friend bool operator==(const OffloadConfig&, const OffloadConfig&) = default;
};

struct StatusFileConfig {
    std::string path;
    Seconds interval{60};

    friend bool operator==(const StatusFileConfig&, const StatusFileConfig&) = default;
};

struct ProcessConfig {
    std::string name;       ///< for `vpn status` and `vpn down`: --name, else the config file's stem; may be empty
    std::string directory;  ///< the working directory, after any `cd`
    bool daemon = false;
    std::optional<Seconds> wait;  ///< --wait, which implies `daemon`
    std::string pid_file;
    std::string user;  ///< empty: the default unprivileged one
    std::string group;
    std::string chroot;
    int threads = 0;  ///< 0 is automatic
    bool moderation = true;
    OffloadConfig offloads;
    std::optional<StatusFileConfig> status_file;
    int status_version = 1;
    std::optional<Endpoint> metrics;
};

struct LogConfig {
    int verbosity = 1;  ///< verb: 0 to 11
    int mute = 0;
    std::string file;
    bool append = false;
    bool syslog = false;  ///< asked for by `syslog`; a daemon with no file also goes there
    std::string syslog_name = "vpn";
    bool timestamps = true;
};

struct ManagementConfig {
    std::string socket_path;          ///< a Unix socket, or
    std::optional<Endpoint> address;  ///< a TCP one
    std::optional<crypto::SecretText> password;
    bool hold = false;
    bool query_passwords = false;
    std::string client_user;
    std::string client_group;

    friend bool operator==(const ManagementConfig&, const ManagementConfig&) = default;
};

}  // namespace vpn
