#include "core/base/format.hpp"
#include "core/base/host.hpp"
#include "core/config/table/arguments.hpp"
#include "core/config/table/table.hpp"

namespace vpn::options {
namespace {

constexpr std::size_t max_nat_rules = 64;
constexpr std::size_t max_routes = 32000;  // the helper takes a few more, for those that we add

void read_device_type(Use use) {
    use.draft.device_type = use.line.choice<DeviceType>(
        0, {{"tun", DeviceType::tun}, {"tap", DeviceType::tap}, {"null", DeviceType::null}});
}

void read_device_node(Use use) {
    if (use.line.text(0).find('/') != std::string::npos) {
        use.config.device.node = use.line.text(0);
    } else {
        use.draft.note(use.line.name, "ignored: it names a Windows adapter, not a path");
    }
}

void read_mac_address(Use use) {
    const std::vector<std::string_view> parts = split(use.line.text(0), ':');
    std::array<std::uint8_t, 6> mac{};
    for (std::size_t at = 0; at < mac.size(); ++at) {
        const auto byte = parts.size() == mac.size() ? parse_number<std::uint8_t>(parts[at], 16) : std::nullopt;
        if (!byte) throw use.line.bad_value(0, "is not a MAC address", "write it like 02:00:00:00:00:01");
        mac[at] = *byte;
    }
    use.config.device.mac_address = mac;
}

void read_topology(Use use) {
    use.config.device.topology = use.line.choice<Topology>(
        0, {{"subnet", Topology::subnet}, {"net30", Topology::net30}, {"p2p", Topology::p2p}});
}

constexpr Option device_table[] = {
    {"dev", "tun|tap|null|NAME", in_main, "The device (default `tun`). A name's prefix gives its type.",
     [](Use use) { use.config.device.name = interface_name(use.line); }},
    {"dev-type", "tun|tap|null", in_main, "The type of a device whose name does not tell.", read_device_type},
    {"dev-node", "PATH", in_main, "Where the TUN driver is, if not at `/dev/net/tun`.", read_device_node},
    {"lladdr", "MAC", in_main, "A tap device's MAC address.", read_mac_address},
    {"txqueuelen", "PACKETS", in_main, "The length of the device's queue.",
     [](Use use) { use.config.device.queue_length = use.line.number(0, 0, 1000000); }},
    {"persist-tun", "", pushable | live, "Keep the device and its routes while reconnecting.",
     [](Use use) { use.config.device.persist = true; }},
    {"topology", "subnet|net30|p2p", pushable | is_vital,
     "How a server lays out addresses (default `net30`; `subnet` with `secret`).", read_topology},
    {"ifconfig", "ADDRESS PEER|NETMASK", pushable | is_vital, "The device's IPv4 address.",
     [](Use use) { use.config.device.ipv4 = ipv4_interface(use.line); }},
    {"ifconfig-ipv6", "ADDRESS/BITS [PEER]", pushable, "The device's IPv6 address.",
     [](Use use) { use.config.device.ipv6 = ipv6_interface(use.line); }},
    {"ifconfig-noexec", "", in_main, "Do not set the device's addresses, but leave that to the `up` script.",
     [](Use use) { use.config.device.set_addresses = false; }},
};

RouteAddress route_address(Use use, std::size_t index, Family family) {
    using Kind = RouteAddress::Kind;
    const std::string& text = use.line.text(index);
    if (text == "vpn_gateway") return {Kind::vpn_gateway};
    if (text == "net_gateway" || text == "net_gateway_ipv6") return {Kind::net_gateway};
    if (text == "remote_host") return {Kind::remote_host};
    const bool numeric = text.find_first_not_of("0123456789.") == std::string::npos;
    if (family == Family::v6 || numeric || !is_domain_name(text))
        return {Kind::literal, use.line.address(index, family)};
    if (use.draft.place == Place::push && !use.config.pull.allow_hostnames) {
        throw use.line.bad_value(index, "is a host name", "add allow-pull-fqdn to let the server push such routes");
    }
    return {Kind::hostname, {}, text};
}

/// Takes the gateway and the metric from `index` on.
void finish_route(Use use, RouteConfig route, std::size_t index) {
    if (use.line.sets(index)) route.gateway = route_address(use, index, route.family);
    if (use.line.sets(index + 1)) route.metric = use.line.number<std::uint32_t>(index + 1);
    if (use.line.has(index + 2)) throw use.line.error("there are too many arguments", "see vpn --help route");

    IpAddress& destination = route.destination.address;
    if (route.destination.kind == RouteAddress::Kind::literal && destination != destination.masked(route.prefix)) {
        destination = destination.masked(route.prefix);
        use.draft.warn(use.line.name, fmt::format("{} has host bits set, and is read as {}/{}",
                                                  in_quotes(use.line.text(0)), destination, route.prefix));
    }
    use.line.require_room(use.config.routing.routes.size(), max_routes, "routes", "use larger networks");
    use.config.routing.routes.push_back(std::move(route));
}

void read_route(Use use) {
    const Directive& line = use.line;
    if (line.text(0).find('/') == std::string::npos) {
        finish_route(use, {Family::v4, route_address(use, 0, Family::v4), line.sets(1) ? line.netmask(1) : 32}, 2);
        return;
    }
    const auto network = Network::parse(line.text(0));
    if (!network) throw line.bad_value(0, "is not a network", "write it like 10.20.0.0/16");
    finish_route(use, {network->address.family, {RouteAddress::Kind::literal, network->address}, network->prefix}, 1);
}

void read_ipv6_route(Use use) {
    const Network network = use.line.ipv6_network(0, 128);
    finish_route(use, {Family::v6, {RouteAddress::Kind::literal, network.address}, network.prefix}, 1);
}

void read_route_gateway(Use use) {
    const bool by_dhcp = use.line.text(0) == "dhcp";
    use.config.routing.gateway = by_dhcp ? std::nullopt : std::optional{use.line.address(0, Family::v4)};
}

void read_route_table(Use use) {
    constexpr std::uint32_t main_id = 254;
    constexpr std::uint32_t local_id = 255;
    const auto table = use.line.number<std::uint32_t>(0);
    if (table == local_id) throw use.line.bad_value(0, "is the kernel's table of local addresses", "choose another");
    if (is_tunnel_table(table)) {
        throw use.line.bad_value(0, "is one of the tables that tunnels take for themselves",
                                 fmt::format("choose one outside {} to {}", lowest_tunnel_table, highest_tunnel_table));
    }
    use.config.routing.table = table == main_id ? 0 : table;
}

void read_redirect(Use use) {
    // Policy routing keeps the old default route and the way to the server, which is all that def1 and its kin want.
    const std::vector<std::string> known{"!ipv4", "ipv6",      "block-local", "def1",
                                         "local", "autolocal", "bypass-dhcp", "bypass-dns"};
    std::set<std::string_view> flags;
    for (std::size_t at = 0; use.line.has(at); ++at) flags.insert(known[use.line.one_of(at, known)]);
    RoutingConfig& routing = use.config.routing;
    routing.block_local |= flags.contains("block-local");
    routing.bypass_dns |= flags.contains("bypass-dns") && use.draft.place != Place::push;
    if (use.line.name == "redirect-gateway") {
        routing.redirect_ipv4 = !flags.contains("!ipv4");
        routing.redirect_ipv6 |= flags.contains("ipv6");
    } else if (flags.contains("block-local")) {
        use.draft.note(use.line.name, "block-local acts only together with redirect-gateway");
    }
}

void read_client_nat(Use use) {
    using Kind = NatRule::Kind;
    const NatRule rule{use.line.choice<Kind>(0, {{"snat", Kind::snat}, {"dnat", Kind::dnat}}),
                       ipv4_network(use.line, 1), use.line.address(3, Family::v4)};
    refuse_host_bits(use.line, 3, {rule.alias, rule.network.prefix});
    use.line.require_room(use.config.routing.client_nat.size(), max_nat_rules, "rules", "use larger networks");
    use.config.routing.client_nat.push_back(rule);
}

constexpr Traits pushable_route = pushable | is_routing;

constexpr Option route_table[] = {
    {"route", "NETWORK [NETMASK [GATEWAY [METRIC]]]", pushable_route | live,
     "Route a network through the tunnel. `NETWORK/BITS` works too. The gateway may be `vpn_gateway`, `net_gateway` or "
     "`remote_host`.",
     read_route},
    {"route-ipv6", "NETWORK/BITS [GATEWAY [METRIC]]", pushable_route | live,
     "Route an IPv6 network through the tunnel. The gateway may be an address, `vpn_gateway` or `net_gateway`.",
     read_ipv6_route},
    {"route-gateway", "ADDRESS|dhcp", pushable | live,
     "The gateway of IPv4 routes that name none (default: the peer of `ifconfig`).", read_route_gateway},
    {"route-ipv6-gateway", "ADDRESS", pushable | live,
     "The gateway of IPv6 routes that name none (default: the peer of `ifconfig-ipv6`).",
     [](Use use) { use.config.routing.ipv6_gateway = use.line.address(0, Family::v6); }},
    {"route-metric", "METRIC", pushable_route | live, "The metric of routes that name none.",
     [](Use use) { use.config.routing.metric = use.line.number<std::uint32_t>(0); }},
    {"route-table", "ID", in_main, "Put the routes in this table, where only your own rules bring them into force.",
     read_route_table},
    {"route-delay", "[SECONDS [WINDOW]]", pushable | live,
     "Wait before adding routes, as for DHCP on a tap device. WINDOW is for Windows, and changes nothing.",
     [](Use use) { use.config.routing.delay = Seconds{use.line.has(0) ? use.line.number(0, 0, 600) : 0}; }},
    {"route-noexec", "", in_main | live, "Do not add the routes, but leave that to a script.",
     [](Use use) { use.config.routing.set_routes = false; }},
    {"redirect-gateway", "[FLAG...]", pushable_route | live,
     "Send all traffic through the tunnel. Flags: `ipv6`, `!ipv4`, `block-local`, and `bypass-dns`, which "
     "lets DNS queries go around it and cannot be pushed. `def1`, `local`, `autolocal` and `bypass-dhcp` change "
     "nothing.",
     read_redirect},
    {"redirect-private", "[FLAG...]", pushable_route | live,
     "Accepts the flags of `redirect-gateway`, but sends nothing more through the tunnel.", read_redirect},
    {"block-ipv6", "", pushable_route | live, "Make the IPv6 that is routed into the tunnel unreachable.",
     [](Use use) { use.config.routing.block_ipv6 = true; }},
    {"allow-recursive-routing", "", in_main | new_clients,
     "Carry packets that are addressed to the peer's outer address.",
     [](Use use) { use.config.routing.allow_recursive_routing = true; }},
    {"client-nat", "snat|dnat NETWORK NETMASK ALIAS", pushable_route | new_clients,
     "Show a local (`snat`) or remote (`dnat`) network under another address.", read_client_nat},
    {"kill-switch", "", in_main | is_extension,
     "Let nothing out except through the tunnel, also while reconnecting and after a crash.",
     [](Use use) { use.config.routing.kill_switch = true; }},
    {"nat", "", in_main | is_extension | live, "Forward and masquerade the tunnel's networks, to be their gateway.",
     [](Use use) { use.config.routing.nat = true; }},
};

}  // namespace

const Subject device_options{"Device and addresses", device_table};
const Subject route_options{"Routes", route_table};

}  // namespace vpn::options
