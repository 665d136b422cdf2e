#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/address.hpp"
#include "core/base/time.hpp"
#include "core/data/rate_meter.hpp"
#include "core/data/traffic.hpp"
#include "core/line/stats.hpp"
#include "crypto/tls/context.hpp"

/// What a running tunnel says of itself: the one source of `vpn status`, status files, management and metrics.
namespace vpn {

enum class TunnelKind : std::uint8_t { client, server, point_to_point };

/// A server is `connected` once it listens.
enum class TunnelState : std::uint8_t {
    starting,
    resolving,
    dialing,  ///< a TCP connection or a proxy is being set up
    waiting,  ///< for the peer's first answer
    authenticating,
    auth_pending,
    connected,
    reconnecting,
    stopping,
};
inline constexpr std::size_t tunnel_states = static_cast<std::size_t>(TunnelState::stopping) + 1;

struct DropCount {
    std::string reason;  ///< a fixed snake_case name, never a peer's text
    std::uint64_t packets = 0;
};

/// Of clients that a server has refused for their certificate, password, code or settings.
struct FailedLogins {
    std::uint64_t count = 0;
    std::string last;  ///< who, and why
    UnixTime last_at = 0;
};

/// Names are as the client gave them; each format makes them safe in its own way.
struct ClientReport {
    std::uint64_t id = 0;  ///< never reused
    std::uint32_t peer_id = 0;
    std::string name;
    std::string username;
    Endpoint remote;
    Transport transport = Transport::udp;
    std::optional<IpAddress> ipv4;
    std::optional<IpAddress> ipv6;
    std::vector<std::string> routes;    ///< its iroute networks
    std::vector<std::string> stations;  ///< on tap, the MAC addresses behind it
    std::string cipher;
    Traffic traffic;
    LineStats line;
    UnixTime connected_since = 0;
    UnixTime last_heard = 0;
    std::string version;  ///< of its program, as it says
    std::string platform;
    Rates rates;

    /// Its own, inside the tunnel.
    [[nodiscard]] std::vector<std::string> addresses() const;
};

struct TunnelReport {
    std::string name;
    int pid = 0;
    TunnelState state = TunnelState::starting;
    std::string reason;  ///< why it is in that state, if there is more to say
    UnixTime state_since = 0;

    TunnelKind kind = TunnelKind::client;
    std::string device;
    std::vector<Network> addresses;  ///< ours, inside the tunnel
    std::optional<Endpoint> peer;    ///< not on a server
    Transport transport = Transport::udp;
    std::string cipher;                  ///< not on a server
    std::vector<std::string> offloads;   ///< those in force
    Traffic traffic;                     ///< since the start, former peers included
    std::vector<DropCount> other_drops;  ///< those that `traffic` does not count, zeros too
    LineStats line;                      ///< not on a server
    std::vector<crypto::Expiry> expiries;
    std::size_t client_count = 0;
    std::vector<ClientReport> clients;

    int mtu = 0;                  ///< of the device
    std::size_t path_mtu = 0;     ///< of outer packets to the one peer, if a limit has been met
    std::vector<Network> routes;  ///< that lead into the tunnel; left out when `clients` is
    std::vector<Endpoint> dns_servers;
    std::vector<std::string> dns_domains;  ///< if any, only these are sent to those servers
    std::vector<std::string> search_domains;
    Rates rates;  ///< on a server, left out when `clients` is
    FailedLogins failed_logins;

    /// From `traffic` and `other_drops` alike.
    [[nodiscard]] std::vector<DropCount> all_drops() const;
};

/// Every reason, zeros too.
std::vector<DropCount> drops_of(const Traffic& traffic);

/// The names that `vpn status` and the metrics use.
std::string_view name_of(TunnelKind kind);
std::string_view name_of(TunnelState state);
std::string_view transport_label(Transport transport);

}  // namespace vpn
