#include "core/config/config.hpp"

#include "core/base/format.hpp"
#include "core/base/text.hpp"

namespace vpn {

bool RoutingConfig::takes_all(Family family) const {
    std::array<bool, 2> halves{};
    for (const RouteConfig& route : routes) {
        const bool is_plain = route.destination.kind == RouteAddress::Kind::literal && route.gateway == RouteAddress{};
        if (route.family != family || !is_plain) continue;
        if (route.prefix == 0 && route.metric.value_or(metric.value_or(0)) == 0) return true;
        if (route.prefix == 1) halves.at(route.destination.address.is_unspecified() ? 0 : 1) = true;
    }
    return (family == Family::v4 ? redirect_ipv4 : redirect_ipv6) || (halves[0] && halves[1]);
}

Resolvers DnsConfig::effective() const {
    const auto first =
        std::ranges::find_if(by_priority, [](const auto& entry) { return !entry.second.servers.empty(); });
    Resolvers resolvers = first != by_priority.end() ? first->second : from_dhcp_options;
    resolvers.search_domains = search_domains.empty() ? from_dhcp_options.search_domains : search_domains;
    return resolvers;
}

std::vector<std::string> DnsConfig::foreign_options() const {
    const Resolvers resolvers = effective();
    const bool own_servers = resolvers.servers != from_dhcp_options.servers;
    const auto replaced = [&](std::string_view option) {
        const auto is = [&](std::string_view type) { return option.starts_with(fmt::format("dhcp-option {} ", type)); };
        return (own_servers && (is("DNS") || is("DNS6") || is("DOMAIN-ROUTE"))) ||
               (!search_domains.empty() && (is("DOMAIN") || is("DOMAIN-SEARCH")));
    };
    std::vector<std::string> options = dhcp_options;
    std::erase_if(options, replaced);
    if (own_servers) {
        for (const Endpoint& server : resolvers.servers)
            options.push_back(fmt::format("dhcp-option DNS {}", server.address));
        for (const std::string& domain : resolvers.routed_domains)
            options.push_back("dhcp-option DOMAIN-ROUTE " + domain);
    }
    for (const std::string& domain : search_domains) options.push_back("dhcp-option DOMAIN " + domain);
    return options;
}

Duration connect_timeout(const Config& config, std::optional<std::size_t> entry) {
    constexpr Seconds usual = 30s;
    return entry ? config.connections.at(*entry).connect_timeout.value_or(usual) : usual;
}

Config select_connection(const Config& config, std::size_t index) {
    Config selected = config;
    selected.link = config.connections.at(index).link;
    return selected;
}

std::string tunnel_name_for(std::string_view text) {
    constexpr std::size_t longest = 32;
    std::string name{text.substr(0, longest)};
    for (char& letter : name) {
        const bool is_first = &letter == name.data();
        if (!is_made_of({&letter, 1}, is_first ? "" : "-.")) letter = '_';
    }
    return name;
}

std::string tunnel_name_for_file(std::string_view path) {
    path.remove_prefix(path.rfind('/') + 1);
    path = path.substr(0, path.rfind('.'));
    return path != "stdin" ? tunnel_name_for(path) : "";
}

bool means_tunnel(std::string_view word, std::string_view name) {
    const bool is_file = word.ends_with(".ovpn") || word.ends_with(".conf");
    return tunnel_name_for(word) == name || (is_file && tunnel_name_for_file(word) == name);
}

}  // namespace vpn
