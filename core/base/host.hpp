#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/address.hpp"
#include "core/base/script.hpp"

/// What a tunnel may want of the host, as plain values. `core` decides on them, and `platform` carries them out.
namespace vpn {

/// Zero or nothing leaves a setting as it is.
struct LinkSettings {
    int mtu = 0;
    int queue_length = 0;
    int gso_max_size = 0;
    int gso_max_segments = 0;
    std::optional<MacAddress> mac;

    friend bool operator==(const LinkSettings&, const LinkSettings&) = default;
};

/// The routing tables, and rule priorities, that tunnels take for themselves: before the main table's 32766, and after
/// Tailscale's, which end at 5270.
inline constexpr std::uint32_t lowest_tunnel_table = 5300;
inline constexpr std::uint32_t highest_tunnel_table = 11949;

constexpr bool is_tunnel_table(std::uint32_t table) {
    return table >= lowest_tunnel_table && table <= highest_tunnel_table;
}

struct Route {
    enum class Via : std::uint8_t {
        tunnel,       ///< the device, by `gateway` if that is on its link
        net_gateway,  ///< around the tunnel, by whatever the host's default gateway is
        gateway,      ///< by `gateway`, on whichever interface reaches it
    };

    Network destination;
    Via via = Via::tunnel;
    std::optional<IpAddress> gateway;
    std::uint32_t metric = 0;
};

struct Routes {
    std::vector<Route> routes;
    /// The full tunnel, by policy routing. Redirecting IPv4 but not IPv6 blocks IPv6.
    bool redirect_ipv4 = false;
    bool redirect_ipv6 = false;
    /// The next hops of routes that name none. Else that of a default route which DHCP has put on the device.
    std::optional<IpAddress> gateway_ipv4;
    std::optional<IpAddress> gateway_ipv6;
    bool block_local = false;  ///< the full tunnel takes the private LAN too
    bool block_ipv6 = false;   ///< IPv6 that would enter the tunnel is refused at once instead
    bool bypass_dns = false;   ///< queries may go around the full tunnel
};

inline bool has_usual_dns_port(const Endpoint& server) {
    return server.port == 0 || server.port == 53;
}

/// In the words of a `dns server` line, or empty.
struct DnsDemands {
    std::string dnssec;
    std::string transport;
    std::string sni;

    friend bool operator==(const DnsDemands&, const DnsDemands&) = default;
};

/// One `dns server N`.
struct DnsChoice {
    std::vector<Endpoint> servers;
    std::vector<std::string> routed_domains;
    DnsDemands demands;

    friend bool operator==(const DnsChoice&, const DnsChoice&) = default;
};

struct DnsSettings {
    std::vector<Endpoint> servers;  ///< none: leave the host's DNS alone. Port 0 is 53
    std::vector<std::string> search_domains;
    /// If any, only these and the search domains go to `servers`, where the host's resolver can split. Else all do.
    std::vector<std::string> routed_domains;
    /// If any, `servers` has those of them all, and the first that the host can use says which are asked, and for what.
    std::vector<DnsChoice> choices;
    bool exclusive = false;  ///< queries are blocked outside the tunnel, so it must take every name

    friend bool operator==(const DnsSettings&, const DnsSettings&) = default;
};

/// An address that a server's name resolved to.
struct KnownServer {
    std::string name;
    IpAddress address;
};

struct SocketRequest {
    Transport transport = Transport::udp;
    /// Its family is the socket's. With an unspecified address and port 0 the socket is left unbound.
    Endpoint local;
    bool listen = false;      ///< TCP only
    bool dual_stack = false;  ///< an IPv6 socket that takes IPv4 too; a plain IPv4 one on a host without IPv6
    int count = 1;            ///< more than one makes an SO_REUSEPORT group
    bool for_tunnel = true;   ///< gets the mark, `bind-dev` and large buffers; false for management and metrics
};

/// Differs whenever a file has been changed or replaced.
struct FileStamp {
    std::uint64_t inode = 0;
    std::int64_t size = 0;
    std::int64_t changed_ns = 0;

    friend bool operator==(const FileStamp&, const FileStamp&) = default;
};

/// The requests to the root helper that a Tunnel makes; platform/helper/protocol.hpp has the others. Each Set request
/// makes the host match it, undoing what is no longer wanted, and the helper keeps it so whatever else changes.
namespace request {

// clang-format off
struct SetLink { LinkSettings settings; static constexpr bool on_device = true; };
/// IPv6 on a host that has it switched off is left out with a note, here and in routes.
struct SetAddresses { std::vector<InterfaceAddress> addresses; static constexpr bool on_device = true; };
/// One route that the kernel refuses is a warning.
struct SetRoutes { Routes routes; static constexpr bool on_device = true; };
/// The tunnel's own packets are about to go there, to a server or proxy, and none of its routes may catch them.
/// `alone` ends that for all earlier ones, which may have come from a forged answer.
struct SpareServer { Endpoint server; bool alone = false; static constexpr bool on_device = true; };
struct SetDns { DnsSettings settings; static constexpr bool on_device = true; };
/// Forwards and masquerades what comes from these networks. None switches that off.
struct SetNat { std::vector<Network> networks; static constexpr bool on_device = true; };
/// Warns if the host would not pass on what comes out of the tunnel for these networks.
struct CheckForwarding { std::vector<Network> networks; static constexpr bool on_device = true; };
/// From now on only tunnels and their own sockets reach the network. `servers` is kept for a start after a
/// crash. May be repeated with more.
struct EngageKillSwitch { std::vector<KnownServer> servers; };
/// Part of a clean stop. Nothing else lifts it but `vpn down`.
struct LiftKillSwitch {};
/// Replaces the file atomically. A new one gets mode 0600.
struct WriteFile { std::string path; std::string content; };
/// Closes any plugins, and opens the policy's, which are given these variables. Replies with the hooks that each takes.
struct OpenPlugins { Environment environment; using Reply = std::vector<HookSet>; };
/// Queues the script. Its result comes back under `id`.
struct RunScript { std::uint64_t id = 0; Script script; };
/// Makes a script fail that has not started yet, or as soon as it defers its verdict on a login; with `kill`, any.
struct CancelScript { std::uint64_t id = 0; bool kill = false; };
/// For the helper to run if the main process dies, which clears them before it runs them itself.
struct SetPartingScripts { std::vector<Script> scripts; };
/// Takes back the last ReloadPolicy, or the last such taking back.
struct SwapPolicy { static constexpr bool on_policy = true; };
// clang-format on

}  // namespace request

}  // namespace vpn
