#include "core/config/table/arguments.hpp"
#include "core/config/table/table.hpp"

namespace vpn::options {
namespace {

/// Moves `next` past the network, and past its netmask if it has one.
Network allowed_network(const Directive& line, std::size_t& next) {
    std::optional<Network> network = Network::parse(line.text(0));
    if (!network) throw line.bad_value(0, "is not an address or network", "write it like 172.16.1.10 or 172.16.1.0/24");
    if (network->address.is_v4() && *network == Network::host(network->address) && line.has(next) &&
        line.text(next).find('.') != std::string::npos) {
        network->prefix = line.netmask(next++);
    }
    refuse_host_bits(line, 0, *network);
    return *network;
}

AccessRule with_ports(AccessRule rule, std::string_view range, const Directive& line, std::size_t index) {
    const auto [from, to] = cut(range, '-');
    const auto first = parse_number<std::uint16_t>(from);
    const auto last = from == range ? first : parse_number<std::uint16_t>(to);
    if (!first || !last || *first == 0 || *last < *first) {
        throw line.bad_value(index, "is not a list of ports", "write it like 443,8000-8099, with ports of 1 to 65535");
    }
    rule.first_port = *first;
    rule.last_port = *last;
    return rule;
}

void read_allow(Use use) {
    using Service = AccessRule::Service;
    const Directive& line = use.line;
    std::size_t next = 1;
    AccessRule rule{allowed_network(line, next)};
    if (line.has(next) && line.text(next).find_first_of("0123456789") != 0) {
        rule.service =
            line.choice<Service>(next++, {{"tcp", Service::tcp}, {"udp", Service::udp}, {"icmp", Service::icmp}});
    }
    auto& rules = use.draft.place == Place::client_file ? use.draft.client.access : use.config.server.access;
    const std::size_t before = rules.size();
    const auto add = [&](const AccessRule& each) {
        line.require_room(rules.size(), max_access_rules, "rules and ranges of ports", "use larger networks or ranges");
        rules.push_back(each);
    };
    if (!line.has(next)) return add(rule);
    if (rule.service == Service::icmp)
        throw line.bad_value(next, "cannot follow icmp, which has no ports", "remove it");
    if (rule.service == Service::any) rule.service = Service::tcp_and_udp;
    for (std::size_t index = next; line.has(index); ++index) {
        for (const std::string_view range : split(line.text(index), ','))
            add(with_ports(rule, trim(range), line, index));
    }
    // With no rule the client would be free.
    if (rules.size() == before) throw line.bad_value(next, "names no port", "give some, like 443,8000-8099");
}

constexpr Option access_table[] = {
    {"allow", "NETWORK [tcp|udp|icmp] [PORTS...]", in_main | in_client_file | needs_server | is_extension | live,
     "Let clients reach this, as in `allow 172.16.1.10 tcp 443,8000-8099`. A client to which any `allow` applies can "
     "start nothing else.",
     read_allow},
};

}  // namespace

void check_access_rules(const Draft& draft, DeviceType device) {
    if (device != DeviceType::tap) return;
    draft.refuse({"allow"}, "on a tap device clients could pass the rules by, in frames that are not IP",
                 "use dev tun, or filter on the bridge");
}

const Subject access_options{"Access rules", access_table};

}  // namespace vpn::options
