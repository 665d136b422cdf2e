#include "core/server/gateway.hpp"

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/config/push.hpp"

namespace vpn {
namespace {

bool is_name_server_option(const std::string& option) {
    const std::vector<std::string_view> words = split(option, ' ');
    if (words.size() < 3) return false;
    if (words[0] == "dns") return words[1] == "server";
    return words[0] == "dhcp-option" && (equal_ignoring_case(words[1], "DNS") || equal_ignoring_case(words[1], "DNS6"));
}

bool is_redirect_option(const std::string& option) {
    return pushed_option_name(option) == "redirect-gateway";
}

/// As a client would read them. None of these options can make apply_push() throw.
RoutingConfig pushed_routing(PushedOptions pushes) {
    std::erase_if(pushes, [](const std::string& option) {
        const std::string_view name = pushed_option_name(option);
        return name != "route" && name != "route-ipv6" && name != "route-metric" && name != "block-ipv6" &&
               !is_redirect_option(option);
    });
    return apply_push({}, pushes).routing;
}

bool pushes_full_tunnel(const PushedOptions& pushes) {
    PushedOptions wide;  // there may be thousands of others
    std::ranges::copy_if(pushes, std::back_inserter(wide), [](const std::string& option) {
        return option.starts_with("route 0.0.0.0") || option.starts_with("route 128.0.0.0") ||
               option.starts_with("route-metric");
    });
    return std::ranges::any_of(pushes, is_redirect_option) ||
           (!wide.empty() && pushed_routing(wide).takes_all(Family::v4));
}

}  // namespace

bool pushes_name_server(const PushedOptions& pushes) {
    return std::ranges::any_of(pushes, is_name_server_option);
}

std::optional<IpAddress> own_name_server(const Config& config) {
    const auto& own = config.device.ipv4 ? config.device.ipv4 : config.device.ipv6;
    if (config.role != Role::server || !config.routing.nat || config.dns.apply == DnsConfig::Apply::off || !own ||
        config.device.type == DeviceType::null) {
        return std::nullopt;
    }
    const IpAddress address = own->local.address;
    const auto names_it = [&](const std::string& option) {
        const auto is_it = [&](std::string_view word) { return IpAddress::parse(word) == address; };
        return is_name_server_option(option) && std::ranges::any_of(split(option, ' '), is_it);
    };
    return std::ranges::any_of(config.server.pushes, names_it) ? std::nullopt : std::optional{address};
}

PushedOptions with_name_server(PushedOptions pushes, const std::optional<IpAddress>& name_server,
                               const ClientInfo& client) {
    if (!name_server || !(name_server->is_v4() ? client.ipv4 : client.ipv6) || pushes_name_server(pushes))
        return pushes;
    if (client.peer_info.number(wants_dns_variable) == 1 || pushes_full_tunnel(pushes)) {
        pushes.push_back(fmt::format("dhcp-option DNS {}", *name_server));
    }
    return pushes;
}

std::vector<Network> networks_beyond(const Config& config, const std::vector<Network>& tunnel_networks) {
    if (config.server.pushes.empty()) return {};
    const RoutingConfig pushed = pushed_routing(config.server.pushes);
    std::vector<Network> networks;
    if (pushed.redirect_ipv4) networks.push_back({{Family::v4}, 0});
    if (pushed.redirect_ipv6) networks.push_back({{Family::v6}, 0});
    for (const RouteConfig& route : pushed.routes) {
        if (route.destination.kind == RouteAddress::Kind::literal && route.gateway == RouteAddress{}) {
            networks.push_back({route.destination.address, route.prefix});
        }
    }
    const bool carries_ipv6 = config.device.ipv6 && !pushed.block_ipv6 && !config.routing.block_ipv6;
    std::erase_if(networks, [&](const Network& network) {
        const auto holds_it = [&](const Network& own) {
            return own.prefix <= network.prefix && own.contains(network.address);
        };
        return (network.address.is_v4() ? !config.device.ipv4 : !carries_ipv6) ||
               std::ranges::any_of(tunnel_networks, holds_it);
    });
    return networks;
}

}  // namespace vpn
