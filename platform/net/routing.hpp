#pragma once

#include <optional>
#include <vector>

#include "core/base/address.hpp"

/// Routes and policy rules. Functions that return an int return 0 or an errno.
namespace vpn::platform {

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

    friend bool operator==(const KernelRoute&, const KernelRoute&) = default;
};

struct RoutingRule {
    enum class Action : std::uint8_t { look_up, jump, nothing };

    Network destination;  ///< gives the family too
    std::uint32_t priority = 0;
    Action action = Action::look_up;
    std::uint32_t target = 0;  ///< a table, or the priority to jump to
    std::uint32_t mark = 0;    ///< 0 matches every packet

    friend bool operator==(const RoutingRule&, const RoutingRule&) = default;
};

inline Network whole_family(Family family) {
    return {IpAddress{family}, 0};
}

/// Goes behind any other route with the same destination and metric. EEXIST if this very one is there.
[[nodiscard]] int add_route(const KernelRoute& route);
int delete_route(const KernelRoute& route);
/// The main table's unicast routes, but for those with our tag.
std::vector<KernelRoute> list_host_routes(Family family);

/// A rule with a destination takes only routes that lie inside it, never a default route.
[[nodiscard]] int add_rule(const RoutingRule& rule);
int delete_rule(const RoutingRule& rule);
std::vector<std::uint32_t> list_rule_priorities();

}  // namespace vpn::platform
