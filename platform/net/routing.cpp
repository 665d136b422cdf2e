#include "platform/net/routing.hpp"

#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>

#include "platform/net/netlink.hpp"
#include "platform/socket_address.hpp"

namespace vpn::platform {
namespace {

std::uint8_t kernel_family(Family family) {
    return static_cast<std::uint8_t>(address_family(family));
}

std::uint8_t kernel_route_type(KernelRoute::Kind kind) {
    if (kind == KernelRoute::Kind::unicast) return RTN_UNICAST;
    return kind == KernelRoute::Kind::unreachable ? RTN_UNREACHABLE : RTN_THROW;
}

// The kernel finds the interface for a new route's gateway among routes of link scope. Were our private tables' routes
// among them, the gateway of the next network that the laptop joins would be found inside the tunnel.
std::uint8_t kernel_route_scope(const KernelRoute& route) {
    const bool on_link = route.kind == KernelRoute::Kind::unicast && !route.gateway && route.table == main_table;
    return on_link ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE;
}

NetlinkRequest route_request(int type, int flags, const KernelRoute& route) {
    NetlinkRequest request{type, flags,
                           rtmsg{.rtm_family = kernel_family(route.destination.address.family),
                                 .rtm_dst_len = static_cast<std::uint8_t>(route.destination.prefix),
                                 .rtm_protocol = routing_tag,
                                 .rtm_scope = kernel_route_scope(route),
                                 .rtm_type = kernel_route_type(route.kind)}};
    request.u32(RTA_TABLE, route.table).bytes(RTA_DST, route.destination.base().address.bytes());
    if (route.device != 0) request.u32(RTA_OIF, static_cast<std::uint32_t>(route.device));
    if (route.gateway) request.bytes(RTA_GATEWAY, route.gateway->bytes());
    if (route.metric != 0) request.u32(RTA_PRIORITY, route.metric);
    return request;
}

KernelRoute parse_route(const rtmsg& header, const NetlinkAttributes& attributes, Family family) {
    KernelRoute route{.destination = {attributes.address(RTA_DST).value_or(IpAddress{family}), header.rtm_dst_len},
                      .device = static_cast<int>(attributes.u32(RTA_OIF)),
                      .gateway = attributes.address(RTA_GATEWAY),
                      .metric = attributes.u32(RTA_PRIORITY)};
    if (const Bytes hops = attributes.find(RTA_MULTIPATH); hops.size() >= sizeof(rtnexthop)) {
        route.device = value_of_bytes<rtnexthop>(hops).rtnh_ifindex;
        route.gateway = NetlinkAttributes{hops.subspan(sizeof(rtnexthop))}.address(RTA_GATEWAY);
    }
    return route;
}

std::uint8_t kernel_rule_action(RoutingRule::Action action) {
    if (action == RoutingRule::Action::look_up) return FR_ACT_TO_TBL;
    return action == RoutingRule::Action::jump ? FR_ACT_GOTO : FR_ACT_NOP;
}

NetlinkRequest rule_request(int type, int flags, const RoutingRule& rule) {
    NetlinkRequest request{type, flags,
                           fib_rule_hdr{.family = kernel_family(rule.destination.address.family),
                                        .dst_len = static_cast<std::uint8_t>(rule.destination.prefix),
                                        .action = kernel_rule_action(rule.action)}};
    request.u32(FRA_PRIORITY, rule.priority).bytes(FRA_PROTOCOL, bytes_of_value(routing_tag));
    if (rule.action == RoutingRule::Action::look_up) request.u32(FRA_TABLE, rule.target);
    if (rule.action == RoutingRule::Action::jump) request.u32(FRA_GOTO, rule.target);
    if (rule.mark != 0) request.u32(FRA_FWMARK, rule.mark);
    if (rule.destination.prefix > 0) {
        request.bytes(FRA_DST, rule.destination.address.bytes());
        request.u32(FRA_SUPPRESS_PREFIXLEN, static_cast<std::uint32_t>(rule.destination.prefix - 1));
    }
    return request;
}

}  // namespace

int add_route(const KernelRoute& route) {
    return ask_kernel(route_request(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_APPEND, route));
}

int delete_route(const KernelRoute& route) {
    return ask_kernel(route_request(RTM_DELROUTE, 0, route));
}

std::vector<KernelRoute> list_host_routes(Family family) {
    std::vector<KernelRoute> routes;
    ask_kernel({RTM_GETROUTE, NLM_F_DUMP, rtmsg{.rtm_family = kernel_family(family)}},
               [&](const NetlinkMessage& message) {
                   const auto [header, attributes] = message.parse<rtmsg>();
                   // A kernel without the family answers with every other.
                   if (header.rtm_family == kernel_family(family) && header.rtm_table == RT_TABLE_MAIN &&
                       header.rtm_type == RTN_UNICAST && header.rtm_protocol != routing_tag) {
                       routes.push_back(parse_route(header, attributes, family));
                   }
               });
    return routes;
}

int add_rule(const RoutingRule& rule) {
    return ask_kernel(rule_request(RTM_NEWRULE, NLM_F_CREATE | NLM_F_EXCL, rule));
}

int delete_rule(const RoutingRule& rule) {
    return ask_kernel(rule_request(RTM_DELRULE, 0, rule));
}

std::vector<std::uint32_t> list_rule_priorities() {
    std::vector<std::uint32_t> priorities;
    ask_kernel({RTM_GETRULE, NLM_F_DUMP, fib_rule_hdr{}}, [&](const NetlinkMessage& message) {
        priorities.push_back(message.parse<fib_rule_hdr>().second.u32(FRA_PRIORITY));
    });
    return priorities;
}

}  // namespace vpn::platform
