#pragma once

#include <variant>

#include "core/base/error.hpp"
#include "core/base/host.hpp"
#include "core/base/log.hpp"
#include "platform/process/account.hpp"
#include "platform/process/codec.hpp"

/// What the main process may ask of the helper. A request is a struct of at most four members, which names its `Reply`
/// if it has one. It is listed in `Request`, has an overload in checks.cpp and a handler in helper.cpp, and does not
/// compile without them. Under `vpn exec`, those marked `on_device` go to the helper inside the namespace, and those
/// marked `on_policy` to both.
namespace vpn::platform {

/// All that the helper will do for the main process. It comes from the configuration, never from the network.
struct Policy {
    // A reload changes none of these.
    std::string name;        ///< the tunnel's, as `vpn down` knows it
    int pid = 0;             ///< of the main process
    std::string pid_file;    ///< empty for none
    std::string claim_file;  ///< that the main process has locked; removed at the end
    std::vector<std::string> unix_sockets;

    std::string working_directory;  ///< absolute; relative paths start here, and so do scripts

    bool device = false;      ///< false for `dev null`, which needs no privilege
    bool tap = false;         ///< else tun
    std::string device_name;  ///< "tun" and "tap" take the first free number
    std::string device_node;  ///< empty for /dev/net/tun
    bool routes = false;      ///< false if addresses and routes are both left to others, which needs no privilege
    bool serves_many = false;
    bool dns = false;
    bool nat = false;
    bool names = false;  ///< it answers its clients' DNS queries
    bool kill_switch = false;
    std::uint32_t route_table = 0;  ///< the directive; 0 for none

    std::vector<std::uint16_t> ports;  ///< that sockets may be bound to, besides 0
    std::uint32_t mark = 0;            ///< the `mark` directive; with 0 the helper picks one
    std::string bind_device;

    /// Requests must spell a path as it is spelt here.
    std::vector<std::string> readable_files;
    std::vector<std::string> readable_folders;  ///< "FOLDER/NAME", for the files directly inside
    std::vector<std::string> writable_files;    ///< these may be read too
    std::string caller_folder;                  ///< of port-share; empty for none

    struct Program {
        Hook hook = Hook::up;
        std::vector<std::string> words;  ///< the program, then its own arguments
    };
    std::vector<Program> scripts;
    std::vector<std::vector<std::string>> plugins;  ///< for each, the module and then its arguments
    Environment script_environment;                 ///< from `setenv`: any name, PATH too
    std::optional<Account> script_account;          ///< from `user` and `group`, for the hooks that are not privileged
    Duration script_time_limit = 30s;
    Duration verdict_time_limit = 30s;  ///< for a password's check, with any deferred verdict
    std::string temporary_directory;    ///< `tmp-dir`; empty for /tmp
    std::string certificate_directory;  ///< `tls-export-cert`
};

// clang-format off
struct OpenedDevice { std::string name; int index = 0; };
struct FinishedScript { std::uint64_t id = 0; ScriptResult result; };
// clang-format on

}  // namespace vpn::platform

namespace vpn::request {

// clang-format off
/// The first request but for ShareOutput, and allowed once. Checks privilege, and repairs what killed tunnels left.
struct SetPolicy { platform::Policy policy; };
/// Replaces the policy with what the PolicySource gives now. If that fails, the old one stays.
struct ReloadPolicy { static constexpr bool on_policy = true; };
/// Comes with two descriptors, which become the stdout and stderr of the helper and its scripts.
struct ShareOutput {};
/// Brings a descriptor for reading, unless there is no such file.
struct OpenFile { std::string path; };
/// The names are sorted.
struct ListFolder { std::string path; using Reply = std::vector<std::string>; };
/// Root signals whatever it names, so the content is not the main process's to choose. It is removed at the end.
struct WritePidFile {};
/// Notes in the policy's caller folder who is behind the connection that we relay from `source`; or that nobody is.
struct NoteCaller { Endpoint source; std::optional<Endpoint> caller; };
struct OpenSockets { SocketRequest socket; };
/// Brings a listening stream socket that only its owner, or with `world_writable` anybody, may connect to. Takes over
/// a dead socket's path, refuses a live one's, and is removed at the end.
struct ListenUnix { std::string path; bool world_writable = false; };
/// Brings the policy's device up, and its queues, perhaps fewer than asked for. It disappears when they are closed.
struct OpenDevice {
    int queues = 1; LinkSettings settings; using Reply = platform::OpenedDevice; static constexpr bool on_device = true;
};
/// Undoes DNS, routes and addresses, before the queues are closed or when the device has been deleted. With
/// `hold`, what the routes took stays unreachable until the next SetRoutes.
struct ReleaseDevice { bool hold = false; static constexpr bool on_device = true; };
/// Packets that the kernel dropped because the device's queue was full.
struct DeviceDrops { using Reply = std::uint64_t; static constexpr bool on_device = true; };
/// The host's next hop when no tunnel is in the way; nothing on a point-to-point link.
struct DefaultGateway { Family family = Family::v4; using Reply = std::optional<IpAddress>; };
/// What was kept by the kill switch that a crashed tunnel of this name left on; nothing if there is none.
struct InheritedServers { using Reply = std::optional<std::vector<KnownServer>>; };
/// The host's own name servers, which the tunnel's sockets can then reach around it.
struct SpareNameServers { using Reply = std::vector<Endpoint>; };
/// Brings a UDP socket and a TCP listener on port 53, which hear only what comes out of the tunnel's device.
struct OpenNameSockets { IpAddress address; };
/// Those that the host's resolv.conf names now. There is always one.
struct ListNameServers { using Reply = std::vector<Endpoint>; };
struct CollectScripts { using Reply = std::vector<platform::FinishedScript>; };
struct Finish {};

using Request = std::variant<
    SetPolicy, ReloadPolicy, ShareOutput, OpenFile, WriteFile, WritePidFile, OpenSockets, ListenUnix, OpenDevice,
    ReleaseDevice, SetLink, DeviceDrops, SetAddresses, SetRoutes, SetDns, SetNat, DefaultGateway, EngageKillSwitch,
    LiftKillSwitch, InheritedServers, RunScript, SetPartingScripts, CollectScripts, Finish, ListFolder, SwapPolicy,
    CancelScript, OpenNameSockets, ListNameServers, CheckForwarding, SpareServer, SpareNameServers, NoteCaller,
    OpenPlugins>;
// clang-format on

}  // namespace vpn::request

namespace vpn::platform {

using request::Request;

struct HelperResponse {
    std::optional<std::pair<std::string, ExitCode>> refusal;
    std::string reply;                                    ///< the request's Reply, encoded
    std::uint32_t descriptors = 0;                        ///< how many came with it
    std::vector<std::pair<log::Level, std::string>> log;  ///< the helper has no log of its own
};

namespace codec {

// clang-format off
constexpr Route::Via last_value(Tag, Route::Via) { return Route::Via::gateway; }
constexpr Hook last_value(Tag, Hook) { return hooks.back().hook; }
constexpr ExitCode last_value(Tag, ExitCode) { return ExitCode::no_privilege; }
constexpr log::Level last_value(Tag, log::Level) { return log::Level::debug; }

inline auto members(Tag, DnsSettings& v) {
    return std::tie(v.servers, v.search_domains, v.routed_domains, v.choices, v.exclusive);
}
inline auto members(Tag, LinkSettings& v) {
    return std::tie(v.mtu, v.queue_length, v.gso_max_size, v.gso_max_segments, v.mac);
}
inline auto members(Tag, Routes& v) {
    return std::tie(v.routes, v.redirect_ipv4, v.redirect_ipv6, v.gateway_ipv4, v.gateway_ipv6, v.block_local,
                    v.block_ipv6, v.bypass_dns);
}
inline auto members(Tag, SocketRequest& v) {
    return std::tie(v.transport, v.local, v.listen, v.dual_stack, v.count, v.for_tunnel);
}
inline auto members(Tag, Policy& v) {
    return std::tie(v.name, v.working_directory, v.device, v.tap, v.device_name, v.device_node, v.routes,
                    v.route_table, v.caller_folder, v.serves_many, v.dns, v.nat, v.names,
                    v.kill_switch, v.ports, v.mark, v.bind_device, v.readable_files, v.readable_folders,
                    v.writable_files, v.unix_sockets, v.scripts, v.script_environment, v.script_account,
                    v.script_time_limit, v.verdict_time_limit, v.temporary_directory, v.plugins,
                    v.certificate_directory, v.pid, v.pid_file, v.claim_file);
}
inline auto members(Tag, Script& v) {
    return std::tie(v.hook, v.arguments, v.environment, v.input_file, v.certificate, v.about, v.plugin);
}
inline auto members(Tag, ScriptResult& v) { return std::tie(v.success, v.problem, v.output, v.is_fault, v.pending); }
// clang-format on

}  // namespace codec

Buffer encode_request(const Request& request);
std::optional<Request> decode_request(Bytes bytes);

}  // namespace vpn::platform
