#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/address.hpp"
#include "core/base/time.hpp"
#include "core/data/peer_options.hpp"

namespace vpn {

enum class DeviceType : std::uint8_t { tun, tap, null };
enum class Topology : std::uint8_t { net30, p2p, subnet };

struct DeviceConfig {
    DeviceType type = DeviceType::tun;
    std::string name;  ///< empty: the first free tunN or tapN
    std::string node = "/dev/net/tun";
    std::optional<MacAddress> mac_address;
    int queue_length = 0;  ///< txqueuelen; 0 is our choice
    bool persist = false;  ///< persist-tun
    Topology topology = Topology::net30;
    std::optional<InterfaceAddress> ipv4;
    std::optional<InterfaceAddress> ipv6;
    bool set_addresses = true;  ///< false under ifconfig-noexec
};

/// An address in a route, which may be known only once the tunnel is up.
struct RouteAddress {
    enum class Kind : std::uint8_t { literal, hostname, vpn_gateway, net_gateway, remote_host };

    Kind kind = Kind::vpn_gateway;
    IpAddress address;     ///< if literal
    std::string hostname;  ///< if hostname

    friend bool operator==(const RouteAddress&, const RouteAddress&) = default;
};

struct RouteConfig {
    Family family = Family::v4;
    RouteAddress destination;  ///< a literal one has no host bits
    int prefix = 0;
    RouteAddress gateway;
    std::optional<std::uint32_t> metric;  ///< unset: RoutingConfig::metric
    bool may_bypass = true;               ///< false if it was pushed to a user who asked for a full tunnel

    friend bool operator==(const RouteConfig&, const RouteConfig&) = default;
};

struct RoutingConfig {
    std::vector<RouteConfig> routes;
    std::optional<IpAddress> gateway;       ///< route-gateway; unset: the peer of device.ipv4
    std::optional<IpAddress> ipv6_gateway;  ///< route-ipv6-gateway; unset: the peer of device.ipv6
    std::optional<std::uint32_t> metric;
    std::uint32_t table = 0;  ///< route-table; 0 if the routes are to be in force by themselves
    Seconds delay{0};
    bool set_routes = true;  ///< false under route-noexec
    bool redirect_ipv4 = false;
    bool redirect_ipv6 = false;
    bool block_local = false;
    bool block_ipv6 = false;
    bool bypass_dns = false;  ///< the user lets queries go around a full tunnel
    bool kill_switch = false;
    bool nat = false;
    std::vector<NatRule> client_nat;
    bool allow_recursive_routing = false;

    /// By `redirect-gateway`, two /1 routes, or a default route with no metric.
    [[nodiscard]] bool takes_all(Family family) const;

    friend bool operator==(const RoutingConfig&, const RoutingConfig&) = default;
};

inline constexpr std::uint16_t dns_port = 53;

/// Every name in it is a well-formed domain name.
struct Resolvers {
    std::vector<Endpoint> servers;
    std::vector<std::string> search_domains;
    std::vector<std::string> routed_domains;     ///< if there are any, only these names are meant for the servers
    std::map<std::string, std::string> demands;  ///< dnssec, transport and sni

    friend bool operator==(const Resolvers&, const Resolvers&) = default;
};

struct DnsConfig {
    enum class Apply : std::uint8_t { unless_script, always, off };

    Apply apply = Apply::unless_script;       ///< dns-updown
    Resolvers from_dhcp_options;              ///< see effective()
    std::map<int, Resolvers> by_priority;     ///< `dns server N`
    std::vector<std::string> search_domains;  ///< `dns search-domains`
    std::vector<std::string> dhcp_options;    ///< each as "dhcp-option TYPE VALUE"

    /// What is preferred: `dns` lines win over `dhcp-option`, and the lowest priority number wins among them.
    [[nodiscard]] Resolvers effective() const;
    /// The values of foreign_option_1 onwards. `dns` lines appear as their dhcp-option equivalents.
    [[nodiscard]] std::vector<std::string> foreign_options() const;

    friend bool operator==(const DnsConfig&, const DnsConfig&) = default;
};

struct PullFilter {
    enum class Action : std::uint8_t { accept, ignore, reject };

    Action action = Action::accept;
    std::string prefix;
};

/// Read by apply_push().
struct PullConfig {
    std::vector<PullFilter> filters;
    bool take_routes = true;  ///< false under route-nopull
    bool allow_hostnames = false;
};

}  // namespace vpn
