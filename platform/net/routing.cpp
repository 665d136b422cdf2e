#include "platform/net/routing.hpp"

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

RouteOrigin origin_of(std::uint8_t protocol) {
    if (protocol == routing_tag) return RouteOrigin::tunnel;
    if (protocol == RTPROT_UNSPEC || protocol == RTPROT_BOOT) return RouteOrigin::unknown;
    const bool learnt = protocol < RTPROT_BOOT || protocol == RTPROT_RA || protocol == RTPROT_DHCP;
    return learnt ? RouteOrigin::network : RouteOrigin::administrator;
}

}  // namespace

int add_route(const KernelRoute& route) {
    return ask_kernel(route_request(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_APPEND, route));
}

int delete_route(const KernelRoute& route) {
    return ask_kernel(route_request(RTM_DELROUTE, 0, route));
}

std::optional<ListedRoute> parse_route(const NetlinkMessage& message) {
    const auto [header, attributes] = message.parse<rtmsg>();
    const bool is_ip = header.rtm_family == AF_INET || header.rtm_family == AF_INET6;
    const bool refuses = header.rtm_type >= RTN_BLACKHOLE && header.rtm_type <= RTN_THROW;
    if (!is_ip || (header.rtm_type != RTN_UNICAST && !refuses) || (header.rtm_flags & RTM_F_CLONED) != 0) return {};

    const IpAddress everywhere{header.rtm_family == AF_INET ? Family::v4 : Family::v6};
    ListedRoute route{{.destination = {attributes.address(RTA_DST).value_or(everywhere), header.rtm_dst_len},
                       .table = attributes.u32(RTA_TABLE),
                       .metric = attributes.u32(RTA_PRIORITY)},
                      origin_of(header.rtm_protocol)};
    if (refuses) {
        route.kind = header.rtm_type == RTN_THROW ? KernelRoute::Kind::next_rule : KernelRoute::Kind::unreachable;
    } else if (const Bytes hops = attributes.find(RTA_MULTIPATH); hops.size() >= sizeof(rtnexthop)) {
        route.device = value_of_bytes<rtnexthop>(hops).rtnh_ifindex;
        route.gateway = NetlinkAttributes{hops.subspan(sizeof(rtnexthop))}.address(RTA_GATEWAY);
    } else {
        route.device = static_cast<int>(attributes.u32(RTA_OIF));
        route.gateway = attributes.address(RTA_GATEWAY);
    }
    return route;
}

std::vector<ListedRoute> list_routes(const std::function<bool(const ListedRoute&)>& wanted) {
    std::vector<ListedRoute> routes;
    ask_kernel({RTM_GETROUTE, NLM_F_DUMP, rtmsg{}}, [&](const NetlinkMessage& message) {
        if (const auto route = parse_route(message); route && wanted(*route)) routes.push_back(*route);
    });
    return routes;
}

int find_way_out(const IpAddress& destination, std::uint32_t mark) {
    NetlinkRequest request{RTM_GETROUTE, 0, rtmsg{.rtm_family = kernel_family(destination.family)}};
    int device = 0;
    ask_kernel(request.bytes(RTA_DST, destination.bytes()).u32(RTA_MARK, mark), [&](const NetlinkMessage& message) {
        device = static_cast<int>(message.parse<rtmsg>().second.u32(RTA_OIF));
    });
    return device;
}

}  // namespace vpn::platform
