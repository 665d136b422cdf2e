#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/address.hpp"

/// What a tunnel may want of the host, as plain values.
namespace vpn::platform {

using MacAddress = std::array<std::uint8_t, 6>;

/// Zero or nothing leaves a setting as it is.
struct LinkSettings {
    int mtu = 0;
    int queue_length = 0;
    int gso_max_size = 0;
    int gso_max_segments = 0;
    std::optional<MacAddress> mac;

    friend bool operator==(const LinkSettings&, const LinkSettings&) = default;
};

struct InterfaceAddress {
    Network local;                  ///< host bits set: 10.8.0.2/24
    std::optional<IpAddress> peer;  ///< the far end under net30 and p2p, where `local` is a /32

    friend auto operator<=>(const InterfaceAddress&, const InterfaceAddress&) = default;
};

struct Route {
    enum class Via : std::uint8_t {
        tunnel,       ///< the device; `gateway` matters only to tap
        net_gateway,  ///< around the tunnel, by whatever the host's default gateway is at the time of the call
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
    /// The next hops of the full tunnel on a tap device.
    std::optional<IpAddress> gateway_ipv4;
    std::optional<IpAddress> gateway_ipv6;
    bool block_local = false;  ///< the full tunnel takes the private LAN too
    bool block_ipv6 = false;   ///< IPv6 that would enter the tunnel is refused at once instead
    /// Where the tunnel's own packets go (servers, or the proxy). A route that covers one does not catch them.
    std::vector<IpAddress> servers;
};

struct DnsSettings {
    std::vector<Endpoint> servers;  ///< none: leave the host's DNS alone. Port 0 is 53
    std::vector<std::string> search_domains;
    /// If any, only these and the search domains go to `servers`, where the host's resolver can split. Else all do.
    std::vector<std::string> routed_domains;

    friend bool operator==(const DnsSettings&, const DnsSettings&) = default;
};

/// An address that a server's name resolved to.
struct KnownServer {
    std::string name;
    IpAddress address;
};

struct Gateway {
    std::optional<IpAddress> address;  ///< nothing on a point-to-point link
    std::string interface;
    int interface_index = 0;

    friend bool operator==(const Gateway&, const Gateway&) = default;
};

struct SocketRequest {
    Transport transport = Transport::udp;
    /// Its family is the socket's. With an unspecified address and port 0 the socket is left unbound.
    Endpoint local;
    bool listen = false;      ///< TCP only
    bool dual_stack = false;  ///< an IPv6 socket that takes IPv4 too; a plain IPv4 one on a host without IPv6
    int count = 1;            ///< more than one makes an SO_REUSEPORT group
    int send_buffer = 0;      ///< bytes, forced past the host's cap where privilege allows; 0 chooses by transport
    int receive_buffer = 0;
    bool for_tunnel = true;  ///< gets the mark, `bind-dev` and large buffers; false for management and metrics
};

}  // namespace vpn::platform
