#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/address.hpp"
#include "core/base/time.hpp"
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

struct DropCount {
    std::string reason;  ///< a fixed snake_case name, never a peer's text
    std::uint64_t packets = 0;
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

    /// From `traffic` and `other_drops` alike.
    [[nodiscard]] std::vector<DropCount> all_drops() const;
};

/// The names that `vpn status` and the metrics use.
std::string_view name_of(TunnelKind kind);
std::string_view name_of(TunnelState state);
std::string_view transport_label(Transport transport);

}  // namespace vpn
