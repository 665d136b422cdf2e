#include "core/server/gateway.hpp"

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "core/config/push.hpp"
#include "core/server/directory.hpp"

namespace vpn {
namespace {

bool is_name_server_option(const std::string& option) {
    const std::vector<std::string_view> words = split(option, ' ');
    if (words.size() < 3) return false;
    if (words[0] == "dns") return words[1] == "server";
    return words[0] == "dhcp-option" && (equal_ignoring_case(words[1], "DNS") || equal_ignoring_case(words[1], "DNS6"));
}

/// As a client would read them. None of these options can make apply_push() throw.
RoutingConfig pushed_routing(const PushedOptions& pushes) {
    const OptionNames names{"route", "route-ipv6", "route-metric", "block-ipv6", "redirect-gateway"};
    return apply_push({}, options_named(pushes, names)).routing;
}

bool pushes_full_tunnel(const PushedOptions& pushes) {
    PushedOptions wide;  // there may be thousands of others
    std::ranges::copy_if(pushes, std::back_inserter(wide), [](const std::string& option) {
        return option.starts_with("route 0.0.0.0") || option.starts_with("route 128.0.0.0") ||
               option.starts_with("route-metric");
    });
    return !options_named(pushes, {"redirect-gateway"}).empty() ||
           (!wide.empty() && pushed_routing(wide).takes_all(Family::v4));
}

DnsConfig pushed_dns(const PushedOptions& pushes) {
    const PushedOptions own = options_named(pushes, {"dns", "dhcp-option"});
    return own.empty() ? DnsConfig{} : apply_push({}, own).dns;
}

/// DNSSEC, DoT or DoH, none of which our answers have.
bool demands_protection(const Resolvers& resolvers) {
    return std::ranges::any_of(resolvers.demands, [](const auto& demand) {
        return demand.first == "transport" ? demand.second != "plain" : demand.second == "yes";
    });
}

/// A client that gets both forms heeds only `dns`, so that is used only where the pushes have it already, or to split.
void add_own_domain(PushedOptions& pushes, const ServerConfig& server, const IpAddress& address,
                    const ClientInfo& client, bool is_full_tunnel) {
    constexpr int last_priority = 127;  // so a profile's own `dns server` wins
    const DnsConfig dns = pushed_dns(pushes);
    const Resolvers theirs = dns.effective();
    if (demands_protection(theirs)) {
        return log::limited(log::Level::warning,
                            "{}: is not pushed the name-server, since its DNS server must use DNSSEC, DoT or DoH; "
                            "drop that demand if it needs the names in {}",
                            client.label(), server.name_domain);
    }
    const auto group = std::ranges::find_if(dns.by_priority, [](const auto& of) { return !of.second.servers.empty(); });
    const bool has_group = group != dns.by_priority.end();
    const bool splits = theirs.servers.empty() ? !is_full_tunnel : !theirs.routed_domains.empty();
    std::string routed = server.name_domain;
    for (const Network& network : server.named_networks) routed += " " + reverse_domain(network);

    // On a split tunnel, OpenVPN 3 sends only a DOMAIN's names once there is one. Windows keeps only the last DOMAIN.
    const bool would_narrow = !theirs.servers.empty() && client.peer_info.get("IV_VER").starts_with("3.");
    const std::string_view search = !theirs.search_domains.empty() ? "DOMAIN-SEARCH"
                                    : would_narrow                 ? "ADAPTER_DOMAIN_SUFFIX"
                                                                   : "DOMAIN";
    pushes.insert(pushes.begin(), fmt::format("dhcp-option DNS {}", address));
    pushes.push_back(fmt::format("dhcp-option {} {}", search, server.name_domain));
    if (!dns.from_dhcp_options.routed_domains.empty()) {
        for (const std::string_view domain : split(routed, ' '))
            pushes.push_back(fmt::format("dhcp-option DOMAIN-ROUTE {}", domain));
    }
    const bool uses_dns =
        has_group || (theirs.servers.empty() && splits && client.peer_info.offers(Feature::dns_option_v2));
    if (uses_dns) {
        const int priority = has_group ? group->first : last_priority;
        pushes.insert(pushes.begin(), fmt::format("dns server {} address {}", priority, address));
        if (splits) pushes.push_back(fmt::format("dns server {} resolve-domains {}", priority, routed));
    }
    if (uses_dns && dns.search_domains.empty()) {
        for (const std::string& domain : theirs.search_domains) pushes.push_back("dns search-domains " + domain);
    }
    if (uses_dns || !dns.search_domains.empty()) pushes.push_back("dns search-domains " + server.name_domain);
}

}  // namespace

bool pushes_name_server(const PushedOptions& pushes) {
    return std::ranges::any_of(pushes, is_name_server_option);
}

std::optional<IpAddress> own_name_server(const Config& config) {
    const auto& own = config.device.ipv4 ? config.device.ipv4 : config.device.ipv6;
    if (config.role != Role::server || !own || config.device.type == DeviceType::null) return std::nullopt;
    const IpAddress address = own->local.address;
    if (!config.server.name_domain.empty()) return address;
    if (!config.routing.nat || config.dns.apply == DnsConfig::Apply::off) return std::nullopt;
    const auto names_it = [&](const std::string& option) {
        const auto is_it = [&](std::string_view word) { return IpAddress::parse(word) == address; };
        return is_name_server_option(option) && std::ranges::any_of(split(option, ' '), is_it);
    };
    return std::ranges::any_of(config.server.pushes, names_it) ? std::nullopt : std::optional{address};
}

PushedOptions with_name_server(const Config& config, PushedOptions pushes, const std::optional<IpAddress>& name_server,
                               const ClientInfo& client) {
    if (!name_server || !(name_server->is_v4() ? client.ipv4 : client.ipv6)) return pushes;
    const std::string_view wants_dns = client.peer_info.get(wants_dns_variable);
    const bool is_full_tunnel = wants_dns == "1" || pushes_full_tunnel(pushes);
    if (!config.server.name_domain.empty() && wants_dns != "0") {
        add_own_domain(pushes, config.server, *name_server, client, is_full_tunnel);
    } else if (is_full_tunnel && !pushes_name_server(pushes)) {
        pushes.push_back(fmt::format("dhcp-option DNS {}", *name_server));
    }
    return pushes;
}

std::vector<Endpoint> upstream_name_servers(const Config& config, const PushedOptions& pushes) {
    if (config.server.name_domain.empty()) return {};
    Resolvers theirs = pushed_dns(pushes).effective();
    if (demands_protection(theirs)) return {};
    std::erase(theirs.servers, Endpoint{own_name_server(config).value(), dns_port});
    return theirs.servers;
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
        const auto holds_it = [&](const Network& own) { return own.covers(network); };
        return (network.address.is_v4() ? !config.device.ipv4 : !carries_ipv6) ||
               std::ranges::any_of(tunnel_networks, holds_it);
    });
    return networks;
}

}  // namespace vpn
