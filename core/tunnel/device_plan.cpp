#include "core/tunnel/device_plan.hpp"

#include "core/base/log.hpp"
#include "core/server/gateway.hpp"
#include "core/tunnel/scripts.hpp"
#include "crypto/tls/identity.hpp"

namespace vpn {
namespace {

/// Linux starts no program whose environment is much larger.
constexpr std::size_t max_described_routes = 10000;

std::optional<IpAddress> tunnel_gateway(const Config& config, Family family) {
    const bool v4 = family == Family::v4;
    if (const auto& given = v4 ? config.routing.gateway : config.routing.ipv6_gateway) return given;
    const auto& address = v4 ? config.device.ipv4 : config.device.ipv6;
    return address ? address->peer : std::nullopt;
}

void plan_addresses(DevicePlan& plan, const DeviceConfig& device) {
    std::string local;
    std::string peer_or_netmask;
    if (const auto& ipv4 = device.ipv4) {
        local = ipv4->local.address.to_string();
        peer_or_netmask = ipv4->peer.value_or(IpAddress::netmask(Family::v4, ipv4->local.prefix)).to_string();
        plan.settings.emplace_back("ifconfig_local", local);
        plan.settings.emplace_back(ipv4->peer ? "ifconfig_remote" : "ifconfig_netmask", peer_or_netmask);
        plan.addresses.push_back({ipv4->local, ipv4->peer});
    }
    if (const auto& ipv6 = device.ipv6) {
        plan.settings.emplace_back("ifconfig_ipv6_local", ipv6->local.address.to_string());
        plan.settings.emplace_back("ifconfig_ipv6_netbits", std::to_string(ipv6->local.prefix));
        if (ipv6->peer) plan.settings.emplace_back("ifconfig_ipv6_remote", ipv6->peer->to_string());
        plan.addresses.push_back({ipv6->local, std::nullopt});
    }
    // The zero was once the link's MTU.
    plan.script_arguments = {std::to_string(plan.link.mtu), "0", local, peer_or_netmask};
}

/// Turns the `route` lines into routes, and tells scripts of each.
class RoutePlanner {
public:
    RoutePlanner(DevicePlan& plan, const Config& config, const DevicePeer& peer, const RouteFacts& facts)
        : plan_{plan}, config_{config}, peer_{peer}, facts_{facts} {}

    void add(const RouteConfig& line) {
        const std::vector<IpAddress> gateways = look_up(line.gateway, line.family);
        Route route{.via = way_of(line.gateway, gateways),
                    .metric = line.metric.value_or(config_.routing.metric.value_or(0))};
        if (!gateways.empty()) route.gateway = gateways.front();
        if (route.via == Route::Via::gateway && !route.gateway) return;

        for (const IpAddress& destination : look_up(line.destination, line.family)) {
            route.destination = Network{destination, line.prefix}.base();
            if (route.via != Route::Via::tunnel && !line.may_bypass) {
                log::limited(log::Level::warning,
                             "the server's route to {} would go around your own full tunnel, and is left out; to "
                             "have it, put it in the profile",
                             route.destination);
                continue;
            }
            plan_.routes.routes.push_back(route);
            describe(route);
        }
    }

private:
    [[nodiscard]] std::vector<IpAddress> look_up(const RouteAddress& address, Family family) const {
        std::optional<IpAddress> found;
        switch (address.kind) {
            case RouteAddress::Kind::hostname: return addresses_of(address.hostname, family);
            case RouteAddress::Kind::literal: found = address.address; break;
            case RouteAddress::Kind::vpn_gateway: found = tunnel_gateway(config_, family); break;
            case RouteAddress::Kind::net_gateway:
                found = family == Family::v4 ? facts_.net_gateway : facts_.net_gateway_ipv6;
                break;
            case RouteAddress::Kind::remote_host:
                if (peer_.remote) found = peer_.remote->address;
                break;
        }
        if (found && found->family == family) return {*found};
        return {};
    }

    [[nodiscard]] std::vector<IpAddress> addresses_of(const std::string& name, Family family) const {
        const auto host = facts_.hosts.find(name);
        std::vector<IpAddress> found = host == facts_.hosts.end() ? std::vector<IpAddress>{} : host->second;
        std::erase_if(found, [&](const IpAddress& address) { return address.family != family; });
        if (found.empty() && host != facts_.hosts.end() && !host->second.empty()) {
            log::limited(log::Level::warning, "no route for '{}': it has no address of that family", name);
        }
        return found;
    }

    [[nodiscard]] Route::Via way_of(const RouteAddress& gateway, const std::vector<IpAddress>& found) const {
        using Via = Route::Via;
        if (gateway.kind == RouteAddress::Kind::vpn_gateway) return Via::tunnel;
        if (gateway.kind == RouteAddress::Kind::net_gateway) return Via::net_gateway;
        return !found.empty() && is_in_tunnel(found.front()) ? Via::tunnel : Via::gateway;
    }

    [[nodiscard]] bool is_in_tunnel(const IpAddress& address) const {
        const auto& own = address.is_v4() ? config_.device.ipv4 : config_.device.ipv6;
        return address == tunnel_gateway(config_, address.family) || (own && own->local.contains(address));
    }

    void describe(const Route& route) {
        const bool v4 = route.destination.address.is_v4();
        const int number = ++(v4 ? ipv4_count_ : ipv6_count_);
        if (++plan_.described_routes == max_described_routes + 1 && !config_.scripts.commands.empty()) {
            log::limited(log::Level::warning, "scripts are told of only the first {} routes", max_described_routes);
        }
        if (plan_.described_routes > max_described_routes) return;
        const auto set = [&](std::string_view name, const auto& value) {
            plan_.route_variables.emplace_back(fmt::format("route_{}{}_{}", v4 ? "" : "ipv6_", name, number),
                                               fmt::format("{}", value));
        };
        if (v4) {
            set("network", route.destination.address);
            set("netmask", IpAddress::netmask(Family::v4, route.destination.prefix));
        } else {
            set("network", route.destination);
        }
        if (route.gateway) set("gateway", *route.gateway);
        if (route.metric != 0) set("metric", route.metric);
    }

    DevicePlan& plan_;
    const Config& config_;
    const DevicePeer& peer_;
    const RouteFacts& facts_;
    int ipv4_count_ = 0;
    int ipv6_count_ = 0;
};

void plan_routes(DevicePlan& plan, const Config& config, const DevicePeer& peer, const RouteFacts& facts) {
    const RoutingConfig& routing = config.routing;
    plan.routes = {.redirect_ipv4 = routing.redirect_ipv4,
                   .redirect_ipv6 = routing.redirect_ipv6,
                   .gateway_ipv4 = tunnel_gateway(config, Family::v4),
                   .gateway_ipv6 = tunnel_gateway(config, Family::v6),
                   .block_local = routing.block_local,
                   .block_ipv6 = routing.block_ipv6 && config.role != Role::server,
                   .bypass_dns = routing.bypass_dns};
    RoutePlanner planner{plan, config, peer, facts};
    for (const RouteConfig& line : routing.routes) planner.add(line);

    if (plan.routes.gateway_ipv4)
        plan.settings.emplace_back("route_vpn_gateway", plan.routes.gateway_ipv4->to_string());
    plan.settings.emplace_back("redirect_gateway", routing.redirect_ipv4 ? "1" : "0");
    if (routing.redirect_ipv4)
        plan.settings.emplace_back("route_redirect_gateway_ipv4", routing.block_local ? "2" : "1");
    if (routing.redirect_ipv6)
        plan.settings.emplace_back("route_redirect_gateway_ipv6", routing.block_local ? "2" : "1");
    plan.route_delay = routing.delay;
}

/// What a dns-updown script reads.
void describe_dns(Environment& out, const DnsConfig& dns) {
    const auto list = [&](const std::string& prefix, const std::vector<std::string>& values) {
        for (std::size_t at = 0; at < values.size(); ++at)
            out.emplace_back(fmt::format("{}_{}", prefix, at + 1), values[at]);
    };
    list("dns_search_domain", dns.effective().search_domains);
    std::vector<Resolvers> groups;
    for (const auto& [priority, group] : dns.by_priority) {
        if (!group.servers.empty()) groups.push_back(group);
    }
    if (groups.empty() && !dns.from_dhcp_options.servers.empty()) groups.push_back(dns.from_dhcp_options);
    for (int number = 0; const Resolvers& group : groups) {
        const std::string prefix = fmt::format("dns_server_{}_", ++number);
        for (int at = 0; const Endpoint& server : group.servers) {
            out.emplace_back(fmt::format("{}address_{}", prefix, ++at), server.address.to_string());
            if (server.port != dns_port)
                out.emplace_back(fmt::format("{}port_{}", prefix, at), std::to_string(server.port));
        }
        list(prefix + "resolve_domain", group.routed_domains);
        for (const auto& [name, value] : group.demands) out.emplace_back(prefix + name, value);
    }
}

DnsChoice dns_choice(Resolvers group) {
    // "." stands for every name, so nothing is split.
    if (std::ranges::count(group.routed_domains, ".") > 0) group.routed_domains.clear();
    return {group.servers,
            group.routed_domains,
            {group.demands["dnssec"], group.demands["transport"], group.demands["sni"]}};
}

void plan_dns(DevicePlan& plan, const DnsConfig& dns) {
    int number = 0;
    for (const std::string& option : dns.foreign_options()) {
        plan.settings.emplace_back(fmt::format("foreign_option_{}", ++number), option);
    }
    if (dns.apply == DnsConfig::Apply::off) return;
    const Resolvers resolvers = dns.effective();
    plan.dns = {.search_domains = resolvers.search_domains, .routed_domains = dns_choice(resolvers).routed_domains};
    const auto offer = [&](const Resolvers& group) {
        constexpr std::size_t most_servers = 256;  // that the helper takes
        std::vector<Endpoint>& all = plan.dns.servers;
        if (group.servers.empty() || all.size() + group.servers.size() > most_servers) return;
        all.insert(all.end(), group.servers.begin(), group.servers.end());
        plan.dns.choices.push_back(dns_choice(group));
    };
    for (const auto& [priority, group] : dns.by_priority) offer(group);
    offer(dns.from_dhcp_options);
}

Environment describe_circumstances(const Config& config, const RouteFacts& facts) {
    Environment out;
    // The helper adds those of our own configuration, but has not seen what the server pushed with setenv-safe.
    for (const auto& variable : config.scripts.environment) {
        if (variable.first.starts_with("OPENVPN_")) out.emplace_back(variable);
    }
    out.emplace_back("route_net_gateway", facts.net_gateway.value_or(IpAddress{}).to_string());
    if (facts.net_gateway_ipv6) out.emplace_back("net_gateway_ipv6", facts.net_gateway_ipv6->to_string());
    return out;
}

Environment describe_peer(const DevicePeer& peer) {
    Environment out;
    if (peer.remote) {
        describe_endpoint(out, "trusted", *peer.remote);
        describe_endpoint(out, "untrusted", *peer.remote);
    }
    if (peer.identity && !peer.identity->chain.empty()) {
        out.emplace_back("common_name", peer.identity->common_name());
        describe_certificates(out, *peer.identity);
    }
    return out;
}

}  // namespace

std::vector<Network> tunnel_networks(const DevicePlan& plan) {
    std::vector<Network> networks;
    for (const InterfaceAddress& address : plan.addresses) {
        networks.push_back(address.peer ? Network::host(*address.peer) : address.local.base());
    }
    for (const Route& route : plan.routes.routes) {
        if (route.via == Route::Via::tunnel) networks.push_back(route.destination);
    }
    return networks;
}

DevicePlan plan_device(const Config& config, const DevicePeer& peer, const RouteFacts& facts) {
    const DeviceConfig& device = config.device;
    DevicePlan plan;
    plan.link = {.mtu = config.link.tun_mtu, .queue_length = device.queue_length, .mac = device.mac_address};
    plan.settings = {{"dev_type", device.type == DeviceType::tap ? "tap" : "tun"},
                     {"tun_mtu", std::to_string(plan.link.mtu)}};
    plan_addresses(plan, device);
    plan_routes(plan, config, peer, facts);
    plan_dns(plan, config.dns);
    const std::size_t before_dns = plan.settings.size();
    if (config.scripts.has(Hook::dns_up)) describe_dns(plan.settings, config.dns);
    if (config.routing.nat) plan.nat = tunnel_networks(plan);
    if (!config.routing.nat) plan.beyond = networks_beyond(config, tunnel_networks(plan));
    const std::string& domain = config.server.name_domain;
    plan.names = {own_name_server(config), !domain.empty() || !pushes_name_server(config.server.pushes), domain};
    if (!config.routing.set_routes) plan.routes = {.bypass_dns = config.routing.bypass_dns};
    plan.scripts = config.scripts;
    if (plan.settings.size() == before_dns) plan.scripts.commands.erase(Hook::dns_up);  // it would have nothing to do
    plan.circumstances = describe_circumstances(config, facts);
    plan.peer_variables = describe_peer(peer);
    return plan;
}

}  // namespace vpn
