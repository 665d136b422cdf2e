#include "platform/host/resolved.hpp"

#include <map>

#include "core/base/text.hpp"
#include "platform/host/firewall.hpp"
#include "platform/net/links.hpp"
#include "platform/process/child.hpp"

namespace vpn::platform {
namespace {

/// Reads "Global: WORD..." and "Link 2 (eth0): WORD...", which may go on in indented lines, by the link's name.
std::map<std::string, std::vector<std::string>> ask_resolved(const std::string& subject, Duration limit = 10s) {
    const std::string listing = run_system_program({"resolvectl", subject}, {}, limit);
    std::map<std::string, std::vector<std::string>> words;
    std::string link;
    for (std::string_view line : split(listing, '\n')) {
        if (!line.starts_with(' ')) {
            const auto [heading, rest] = cut(line, ':');
            link = cut(cut(heading, '(').second, ')').first;
            line = rest;
        }
        for (const std::string_view word : split(line, ' ')) words[link].emplace_back(word);
    }
    return words;
}

/// "~Corp.Example." is ".corp.example.", and "~." is ".": a domain below another then ends with it.
std::string domain_as_suffix(std::string_view domain) {
    if (domain.starts_with('~')) domain.remove_prefix(1);
    if (domain.ends_with('.')) domain.remove_suffix(1);
    return domain.empty() ? "." : "." + to_lower(domain) + ".";
}

}  // namespace

std::vector<LinkDomain> find_rival_domains(const std::vector<std::string>& own) {
    const auto servers = ask_resolved("dns");
    std::vector<LinkDomain> rivals;
    for (const auto& [link, domains] : ask_resolved("domain")) {
        const std::optional<LinkReport> device = link.empty() ? std::nullopt : find_link(link);
        if (!servers.contains(link) || (device && has_tunnel_group(*device))) continue;
        for (const std::string& domain : domains) {
            // The LAN chooses this text.
            if (domain != "~." && !is_domain_name(domain.substr(domain.starts_with('~') ? 1 : 0))) continue;
            const std::string suffix = domain_as_suffix(domain);
            if (std::ranges::any_of(own,
                                    [&](const std::string& ours) { return suffix.ends_with(domain_as_suffix(ours)); }))
                rivals.push_back({link, domain});
        }
    }
    return rivals;
}

std::vector<Endpoint> link_servers(const std::string& link) {
    std::vector<Endpoint> servers;
    auto by_link = ask_resolved("dns", 2s);
    for (const std::string& word : by_link[link]) {
        const std::string_view server = cut(word, '#').first;
        if (const auto address = IpAddress::parse(server)) servers.push_back({*address, 53});
        if (const auto with_port = Endpoint::parse(server)) servers.push_back(*with_port);
    }
    return servers;
}

void set_link_domains(int link, const std::vector<std::string>& domains) {
    std::vector<std::string> words{"resolvectl", "domain", std::to_string(link)};
    words.insert(words.end(), domains.begin(), domains.end());
    run_system_program(std::move(words));
}

void set_link_servers(int link, const DnsChoice& choice) {
    const std::string index = std::to_string(link);
    const DnsDemands& demands = choice.demands;
    const bool over_tls = demands.transport == "DoT";
    const char* dnssec = demands.dnssec == "optional" ? "allow-downgrade" : "no";
    run_system_program({"resolvectl", "dnssec", index, demands.dnssec == "yes" ? "yes" : dnssec});
    run_system_program({"resolvectl", "dnsovertls", index, over_tls ? "yes" : "no"});
    run_system_program({"resolvectl", "default-route", index, choice.routed_domains.empty() ? "yes" : "no"});

    std::vector<std::string> words{"resolvectl", "dns", index};
    for (const Endpoint& server : choice.servers) {
        // Without a port, it takes the transport's own.
        words.push_back(has_usual_dns_port(server) ? server.address.to_string() : server.to_string());
        if (over_tls && !demands.sni.empty()) words.back() += "#" + demands.sni;
    }
    run_system_program(std::move(words));
}

}  // namespace vpn::platform
