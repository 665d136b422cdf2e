#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/address.hpp"
#include "core/base/offloads.hpp"
#include "core/base/script.hpp"
#include "core/base/time.hpp"
#include "crypto/secret.hpp"

namespace vpn {

struct ScriptCommand {
    std::string where;               ///< for ConfigError: "work.ovpn:12: up"
    std::vector<std::string> words;  ///< the program, by its absolute path, and its own arguments
};

struct PluginConfig {
    std::string where;
    std::vector<std::string>
        words;  ///< the module, by its absolute path unless it is an installed one, and its arguments
    /// Those that it may take, until it has been opened and has said which it does.
    HookSet hooks = ~(bit_of(Hook::dns_up) | bit_of(Hook::dns_down) | bit_of(Hook::client_key_verify));
};

/// One of those who are asked at a hook.
struct Answerer {
    enum class Kind : std::uint8_t { plugin, script, management };

    Kind kind = Kind::script;
    Hook hook = Hook::up;  ///< as it knows the hook
    std::uint8_t plugin = 0;
};

inline constexpr Seconds usual_script_time{30};

/// Who is asked at each hook. A command is set only if script-security allows it to run.
struct ScriptsConfig {
    std::map<Hook, ScriptCommand> commands;
    std::vector<PluginConfig> plugins;
    bool management_judges = false;  ///< management-client-auth

    bool password_via_file = false;         ///< else via-env
    bool passwords_in_environment = false;  ///< script-security 3
    bool down_before_close = false;         ///< down-pre
    bool run_on_restart = false;            ///< up-restart
    bool delay_up = false;                  ///< up-delay: open the device only once the peer has answered
    std::optional<Seconds> time_limit;      ///< script-timeout
    std::string temporary_directory = "/tmp";
    std::string certificate_directory;               ///< tls-export-cert
    std::map<std::string, std::string> environment;  ///< setenv, and setenv-safe with its OPENVPN_ prefix

    /// Null if there is none. `dns-updown` is filed under dns_up, and serves dns_down too.
    [[nodiscard]] const ScriptCommand* find(Hook hook) const {
        const auto found = commands.find(hook == Hook::dns_down ? Hook::dns_up : hook);
        return found == commands.end() ? nullptr : &found->second;
    }
    /// In the order in which they are asked: plugins, the script, the management interface.
    [[nodiscard]] std::vector<Answerer> answerers(Hook hook) const;
    [[nodiscard]] bool has(Hook hook) const { return !answerers(hook).empty(); }
};

struct StatusFileConfig {
    std::string path;
    Seconds interval{60};

    friend bool operator==(const StatusFileConfig&, const StatusFileConfig&) = default;
};

struct ProcessConfig {
    std::string name;       ///< for `vpn status` and `vpn down`: --name, else the config file's stem; may be empty
    std::string directory;  ///< the working directory, after any `cd`
    std::string site;       ///< the folder of the file that says `site`, with a final slash; or empty
    bool daemon = false;
    std::optional<Seconds> wait;  ///< --wait, which implies `daemon`
    std::string pid_file;
    std::string user;  ///< empty: the default unprivileged one
    std::string group;
    std::string chroot;
    bool lock_memory = false;  ///< mlock
    int threads = 0;           ///< 0 is automatic
    bool moderation = true;
    Offloads offloads;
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
    bool connects = false;          ///< management-client: the front end listens there
    bool restart_on_leave = false;  ///< management-signal
    bool forget_on_leave = false;   ///< management-forget-disconnect
    bool query_remote = false;
    bool query_proxy = false;
    bool query_passwords = false;
    bool judges_clients = false;
    std::string client_user;
    std::string client_group;

    friend bool operator==(const ManagementConfig&, const ManagementConfig&) = default;
};

}  // namespace vpn
