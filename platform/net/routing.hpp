#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/base/address.hpp"

/// Routes. Functions that return an int return 0 or an errno.
namespace vpn::platform {

struct NetlinkMessage;

/// The `proto` of every route and rule that we add, so that we never delete anybody else's.
inline constexpr std::uint8_t routing_tag = 119;
inline constexpr std::uint32_t main_table = 254;

struct KernelRoute {
    enum class Kind : std::uint8_t {
        unicast,
        unreachable,
        next_rule,  ///< "throw": as if the table had no route
    };

    Network destination;
    std::uint32_t table = main_table;
    Kind kind = Kind::unicast;
    int device = 0;
    std::optional<IpAddress> gateway;
    std::uint32_t metric = 0;

    friend auto operator<=>(const KernelRoute&, const KernelRoute&) = default;
};

/// Who added a route, as far as its `proto` tells.
enum class RouteOrigin : std::uint8_t {
    unknown,        ///< `ip route add`, but also the scripts of DHCP clients
    network,        ///< DHCP, a router's advertisement, or an address's subnet
    administrator,  ///< `proto static`, or a routing daemon
    tunnel,         ///< has our tag
};

struct ListedRoute : KernelRoute {
    RouteOrigin origin = RouteOrigin::unknown;
};

inline Network whole_family(Family family) {
    return {IpAddress{family}, 0};
}

/// Goes behind any other route with the same destination and metric. EEXIST if this very one is there.
[[nodiscard]] int add_route(const KernelRoute& route);
int delete_route(const KernelRoute& route);
/// Of every table and both families. Only the `wanted` are kept, since a router may have a million.
std::vector<ListedRoute> list_routes(const std::function<bool(const ListedRoute&)>& wanted);
/// Nothing for a local or cached route.
std::optional<ListedRoute> parse_route(const NetlinkMessage& message);
/// The device by which a packet with this mark would leave, or 0.
int find_way_out(const IpAddress& destination, std::uint32_t mark);

}  // namespace vpn::platform
