#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "platform/fd.hpp"
#include "platform/host/policy.hpp"
#include "platform/host/script.hpp"
#include "platform/host/settings.hpp"

namespace vpn::platform {

struct Device {
    std::string name;
    int index = 0;           ///< -1 if it is in another network namespace
    std::vector<Fd> queues;  ///< as open_tun makes them; there may be fewer than were asked for
};

/// Everything that a tunnel does to the host, or needs privilege for. Calls come from one thread, block briefly, and
/// throw an Error when the host or the policy refuses. Each set_ call makes the host match its argument, undoing
/// what is no longer wanted, and is cheap when nothing has changed. Descriptors are close-on-exec, and those of
/// devices and sockets non-blocking.
///
/// The destructor returns once everything but the kill switch is undone. The same undoing follows any other end of
/// this process.
class Host {
public:
    using ScriptHandler = std::function<void(const ScriptResult&)>;

    virtual ~Host() = default;

    /// The first call but for share_output(), and allowed once. Checks privilege, and repairs what killed tunnels left
    /// behind.
    virtual void set_policy(const Policy& policy) = 0;
    /// Replaces the policy with what the PolicySource gives now. If that throws, so does this, and the old one stays.
    virtual void reload_policy() = 0;
    /// Takes back the last reload_policy(), or the last such taking back.
    virtual void swap_policy() = 0;
    /// Makes our present stdout and stderr the helper's and its scripts'. Refused once there is a policy.
    virtual void share_output() = 0;

    /// For reading. Empty if there is no such file.
    virtual Fd open_file(const std::string& path) = 0;
    /// The sorted names in one of the policy's readable folders.
    virtual std::vector<std::string> list_folder(const std::string& path) = 0;
    /// Replaces the file atomically. A new one gets mode 0600, or 0644 if `world_readable`.
    virtual void write_file(const std::string& path, std::string_view content, bool world_readable) = 0;
    /// Has a writable file, such as the pid file, removed at the end.
    virtual void remove_at_exit(const std::string& path) = 0;

    virtual std::vector<Fd> open_sockets(const SocketRequest& request) = 0;
    /// A listening stream socket that only its owner, or with `world_writable` anybody, may connect to. Takes over a
    /// dead socket's path, refuses a live one's, and is removed at the end.
    virtual Fd listen_unix(const std::string& path, bool world_writable) = 0;

    /// Opens the policy's device and brings it up. It disappears when its queues are closed.
    virtual Device open_device(int queues, const LinkSettings& settings) = 0;
    /// Undoes DNS, routes and addresses. Call it before closing the queues, or when the device has been deleted.
    virtual void release_device() = 0;
    virtual void set_link(const LinkSettings& settings) = 0;
    /// Packets that the kernel dropped because the device's queue was full.
    virtual std::uint64_t device_drops() = 0;

    /// IPv6 on a host that has it switched off is left out with a note, here and in routes.
    /// The routes are then set again, since the kernel removes them along with an address.
    virtual void set_addresses(const std::vector<InterfaceAddress>& addresses) = 0;
    /// Call it again when the network has changed. One route that the kernel refuses is a warning.
    virtual void set_routes(const Routes& routes) = 0;
    virtual void set_dns(const DnsSettings& settings) = 0;
    /// Forwards and masquerades what comes from these networks. None switches that off.
    virtual void set_nat(const std::vector<Network>& networks) = 0;
    /// The host's way out when no tunnel is in the way.
    virtual std::optional<Gateway> default_gateway(Family family) = 0;

    /// From now on only tunnels and their own sockets reach the network, so names no longer resolve outside the
    /// tunnel: `servers` is kept for a start after a crash. May be called again with more.
    virtual void engage_kill_switch(const std::vector<KnownServer>& servers) = 0;
    /// Part of a clean stop. Nothing else lifts it but `vpn down`.
    virtual void lift_kill_switch() = 0;
    /// What was kept by the kill switch that a crashed tunnel of this name left on; nothing if there is none.
    virtual std::optional<std::vector<KnownServer>> inherited_servers() = 0;

    /// Queues the script, and returns a number for it. `done` is called once, from dispatch_events().
    virtual std::uint64_t run_script(const Script& script, ScriptHandler done) = 0;
    /// Makes a script fail without running, unless it has started.
    virtual void cancel_script(std::uint64_t number) = 0;
    virtual ScriptResult run_script_and_wait(const Script& script) = 0;
    /// Scripts (route-pre-down, down) for the helper to run if this process dies. Clear them before running them here.
    virtual void set_parting_scripts(const std::vector<Script>& scripts) = 0;

    /// Becomes readable when dispatch_events() has work. It stays the host's own.
    [[nodiscard]] virtual int event_fd() const = 0;
    /// Calls the handlers of finished scripts. Throws if the helper has died, which should end the tunnel.
    virtual void dispatch_events() = 0;
};

/// Reads the configuration afresh. It runs with full privilege in a short-lived child of the helper, in the working
/// directory and with the memory that this process had when the helper started.
using PolicySource = std::function<Policy()>;

/// Forks the helper. Call it before any thread exists or key is read. This process may fork again to become a daemon,
/// as long as the parent leaves by _exit().
std::unique_ptr<Host> start_helper(const PolicySource& source);

class NetworkNamespace;

/// The same for `vpn exec`. Sockets, files and scripts stay here, but the device is made in `network`, as its default
/// route, and DNS settings go to a file `resolv.conf` in `folder`, which also takes the undo records and is removed
/// at the end.
std::unique_ptr<Host> start_helper_for(const NetworkNamespace& network, const std::string& folder,
                                       const PolicySource& source);

}  // namespace vpn::platform
