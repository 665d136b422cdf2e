#pragma once

#include <set>

#include "platform/net/rules.hpp"

namespace vpn::platform {

/// A place that the tunnel's own packets go to.
struct OuterWay {
    /// Leaves only what has no port, such as the reverse-path check of an ARP request.
    static constexpr std::uint16_t no_port = 65535;

    Endpoint far;  ///< with port 0, every port
    std::vector<IpAddress> sources;
};

struct RuleFacts {
    std::uint32_t id = 0;  ///< the tunnel's table, and its first priority
    std::vector<std::uint32_t> outer_marks;
    std::vector<OuterWay> outer_ways;
    std::vector<IpAddress> own_addresses;
    std::set<std::pair<Transport, std::uint16_t>> own_ports;  ///< which strangers may call
    std::string translator;  ///< the device that turns the uplink's IPv4 into IPv6 (464XLAT), if there may be one
    std::vector<ListedRule> present;
};

struct RulePlan {
    std::vector<ListedRule> copies;  ///< in order, at priority `id`
    std::vector<RoutingRule> rules;  ///< in an order in which they can be added without a loop
    bool is_overruled = false;       ///< the host asks its main table before any of them
};

/// The rules of one family:
///
///     id+0  a copy of each rule that the host would try before its main table
///     id+1  the marks of this and earlier tunnels, and the translator     jump to id+5
///     id+2  to an outer way's address, but another port                   table id
///     id+3  from an outer way's source to its address; from an own port   jump to id+5
///     id+4  everything                                                    table id
///     id+5  (nothing: on to earlier tunnels' rules, and the host's)
///
/// id+3 is for a packet whose mark has been rewritten, and for reverse-path checks, which have no mark. Other programs
/// have no source yet when they are routed, and so pass it by.
RulePlan plan_rules(Family family, const RuleFacts& facts);

/// The last of those, which shows other tunnels that the id is taken.
RoutingRule closing_rule(Family family, std::uint32_t id);

}  // namespace vpn::platform
