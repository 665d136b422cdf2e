#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/address.hpp"
#include "core/base/time.hpp"
#include "platform/host/script.hpp"
#include "platform/process/account.hpp"

namespace vpn::platform {

struct ScriptCommand {
    Hook hook = Hook::up;
    std::vector<std::string> words;  ///< the program, then its own arguments
};

/// All that the helper will do for the main process. It comes from the configuration, never from the network.
struct Policy {
    std::string name;               ///< the tunnel's, as `vpn down` knows it
    std::string working_directory;  ///< absolute; relative paths start here, and so do scripts

    bool device = false;      ///< false for `dev null`, which needs no privilege
    bool tap = false;         ///< else tun
    std::string device_name;  ///< "tun" and "tap" take the first free number
    std::string device_node;  ///< empty for /dev/net/tun

    bool routes = false;
    bool dns = false;
    bool nat = false;
    bool kill_switch = false;

    std::vector<std::uint16_t> ports;  ///< that sockets may be bound to, besides 0
    std::uint32_t mark = 0;            ///< the `mark` directive; with 0 the helper picks one
    std::string bind_device;

    /// Requests must spell a path as it is spelt here.
    std::vector<std::string> readable_files;
    std::vector<std::string> readable_folders;  ///< "FOLDER/NAME", for the files directly inside
    std::vector<std::string> writable_files;    ///< these may be read too
    std::vector<std::string> unix_sockets;

    std::vector<ScriptCommand> scripts;
    Environment script_environment;  ///< from `setenv`: any name, PATH too
    /// From `user` and `group`, if either is given. up, route-up, ipchange and dns-updown keep the starting user.
    std::optional<Account> script_account;
    Duration script_time_limit = 30s;
    Duration verdict_time_limit = 30s;  ///< for a password's check, with any deferred verdict
    std::string temporary_directory;    ///< `tmp-dir`; empty for /tmp
};

}  // namespace vpn::platform
