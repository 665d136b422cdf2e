#include "core/base/format.hpp"
#include "core/config/table/arguments.hpp"
#include "core/config/table/table.hpp"

namespace vpn::options {
namespace {

constexpr std::size_t max_dns_entries = 256;
constexpr std::size_t max_dhcp_option_size = 1024;

template <typename Entry>
void add_dns_entry(std::vector<Entry>& entries, Entry entry, const Directive& line) {
    if (std::find(entries.begin(), entries.end(), entry) != entries.end()) return;
    line.require_room(entries.size(), max_dns_entries, "entries of this kind", "remove some");
    entries.push_back(std::move(entry));
}

/// Adds the arguments from `first` on. "." stands for all names, where that makes sense. If there is a list of `routed`
/// domains, those that start with "~", as systemd-resolved and NetworkManager write them, go there.
void add_domains(std::vector<std::string>& domains, const Directive& line, std::size_t first, bool allow_root,
                 std::vector<std::string>* routed = nullptr) {
    std::size_t index = first;
    do {
        // Some firewalls put a whole search list in one argument.
        for (std::string_view name : split(line.text(index), ' ')) {
            const bool is_routed = routed != nullptr && name.starts_with('~');
            if (is_routed) name.remove_prefix(1);
            if (!is_domain_name(name) && !((allow_root || is_routed) && name == ".")) {
                throw line.bad_value(index, "is not a domain name", "write it like corp.example.com");
            }
            add_dns_entry(is_routed ? *routed : domains, std::string{name}, line);
        }
    } while (line.has(++index));
}

Endpoint name_server(const Directive& line, std::size_t index) {
    if (const auto address = IpAddress::parse(line.text(index))) return {*address, dns_port};
    const auto endpoint = Endpoint::parse(line.text(index));
    if (endpoint && endpoint->port != 0) return *endpoint;
    throw line.bad_value(index, "is not a DNS server's address", "write it like 192.0.2.53");
}

void add_name_servers(std::vector<Endpoint>& servers, const Directive& line, std::size_t first) {
    std::size_t index = first;
    do {
        add_dns_entry(servers, name_server(line, index), line);
    } while (line.has(++index));
}

void read_dhcp_option(Use use) {
    const Directive& line = use.line;
    const std::string option = "dhcp-option " + join(line.args, " ");
    // Scripts expand these unquoted, and some pass them to eval.
    if (use.draft.place == Place::push && (option.size() > max_dhcp_option_size || !is_made_of(option, " ._:/@=+-~"))) {
        throw line.error(in_quotes(option) + " is not safe to hand to a script", "");
    }
    Resolvers resolvers = use.config.dns.from_dhcp_options;
    const std::string type = to_upper(line.text(0));
    if (type == "DNS" || type == "DNS6") {
        add_name_servers(resolvers.servers, line, 1);
    } else if (type == "DOMAIN" || type == "DOMAIN-SEARCH" || type == "ADAPTER_DOMAIN_SUFFIX") {
        add_domains(resolvers.search_domains, line, 1, false, &resolvers.routed_domains);
    } else if (type == "DOMAIN-ROUTE") {
        add_domains(resolvers.routed_domains, line, 1, true);
    }
    add_dns_entry(use.config.dns.dhcp_options, option, line);
    use.config.dns.from_dhcp_options = std::move(resolvers);
}

void read_dns_server(Use use) {
    constexpr int last_priority = 127;
    const Directive& line = use.line;
    // Only the user may take the negative priorities, which come before anything pushed.
    const auto priority = parse_number<int>(line.text(1));
    const int first_priority = use.draft.place == Place::push ? 0 : -last_priority - 1;
    if (!priority || *priority < first_priority || *priority > last_priority) {
        throw line.bad_value(1, "is not a priority", fmt::format("give {} to {}", first_priority, last_priority));
    }

    // A push is a draft of its own, so its first line for a priority replaces the profile's server.
    Resolvers server =
        use.draft.dns_priorities.contains(*priority) ? use.config.dns.by_priority[*priority] : Resolvers{};
    const std::size_t key = line.one_of(2, {"address", "resolve-domains", "dnssec", "transport", "sni"});
    if (key == 0) {
        add_name_servers(server.servers, line, 3);
    } else if (key == 1) {
        add_domains(server.routed_domains, line, 3, true);
    } else if (key == 2) {
        // OpenVPN knows only the first three, but the first release of vpn took the others.
        server.demands["dnssec"] = line.choice<const char*>(
            3, {{"yes", "yes"}, {"optional", "optional"}, {"no", "no"}, {"true", "yes"}, {"false", "no"}});
    } else {
        if (!is_made_of(line.text(3), "._:/-")) throw line.bad_value(3, "is not safe to hand to a script", "");
        server.demands[to_lower(line.text(2))] = line.text(3);
    }
    use.config.dns.by_priority[*priority] = std::move(server);
    use.draft.dns_priorities.insert(*priority);
}

void read_dns(Use use) {
    if (use.line.one_of(0, {"server", "search-domains"}) == 0) return read_dns_server(use);
    std::vector<std::string> domains = use.config.dns.search_domains;
    add_domains(domains, use.line, 1, false);
    use.config.dns.search_domains = std::move(domains);
}

void read_dns_updown(Use use) {
    using Apply = DnsConfig::Apply;
    const std::string& word = use.line.text(0);
    use.config.dns.apply = word == "force" ? Apply::always : Apply::off;
    use.config.routing.bypass_dns |= word == "disable";
    use.config.scripts.commands.erase(Hook::dns_up);
    if (word != "force" && word != "disable") use.config.scripts.commands[Hook::dns_up] = script_command(use.line);
}

void read_name_server(Use use) {
    constexpr std::size_t longest = 189;  // leaves room for a label of any length
    std::string domain = use.line.has(0) ? to_lower(use.line.text(0)) : "vpn.internal";
    if (IpAddress::parse(domain) || !is_domain_name(domain) || domain.size() > longest) {
        throw use.line.bad_value(0, fmt::format("is not a domain name of at most {} characters", longest),
                                 "write it like team.example.com, or leave it out for vpn.internal");
    }
    if (domain.ends_with('.')) domain.pop_back();
    use.config.server.name_domain = std::move(domain);
}

constexpr Option dns_table[] = {
    {"dhcp-option", "TYPE [VALUE...]", pushable | is_routing | live,
     "`DNS`, `DNS6`, `DOMAIN`, `DOMAIN-SEARCH` and `DOMAIN-ROUTE` are applied. Every type goes to scripts.",
     read_dhcp_option},
    {"dns", "server|search-domains VALUE...", pushable | is_routing | live,
     "`search-domains DOMAIN...`, or `server N` and `address`, `resolve-domains`, `dnssec`, `transport` or `sni`. The "
     "lowest N that the host can use is used, in place of `dhcp-option`.",
     read_dns},
    {"dns-updown", "force|disable|COMMAND", in_main,
     "Apply DNS settings even beside a script that does so, or never, or leave them to this command. With `disable`, a "
     "full tunnel lets queries out and a server answers none without `name-server`.",
     read_dns_updown},
    {"name-server", "[DOMAIN]", in_main | needs_server | is_extension,
     "Answer DNS queries for `NAME.DOMAIN` (default `vpn.internal`), and the reverse, for the connected clients and "
     "for `server`, on the tunnel address, and push that. Other names are passed on.",
     read_name_server},
};

}  // namespace

const Subject dns_options{"DNS", dns_table};

}  // namespace vpn::options
