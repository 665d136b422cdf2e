#include "platform/host/network_setup.hpp"

#include "platform/clock.hpp"
#include "platform/files.hpp"
#include "platform/host/kernel_settings.hpp"
#include "platform/host/leftovers.hpp"
#include "platform/host/other_firewalls.hpp"
#include "platform/io/tun.hpp"
#include "platform/runtime_directory.hpp"

namespace vpn::platform {
namespace {

constexpr std::size_t most_remembered_servers = 64;
constexpr std::size_t most_dns_exceptions = 64;
/// Changes come in bursts, and `ip rule flush` fails if a rule goes under its hands.
constexpr auto repair_settling_time = 25ms;

std::string repaired_runtime_directory() {
    repair_host();
    return make_runtime_directory();
}

}  // namespace

void repair_host() {
    Journal::repair(find_runtime_directory());
    repair_resolv_conf(system_resolv_conf);
}

NetworkSetup::NetworkSetup(const std::optional<std::string>& private_folder)
    : private_folder_{private_folder}, journal_{private_folder ? *private_folder : repaired_runtime_directory()} {}

void NetworkSetup::adopt(const Policy& policy) {
    journal_.set_mark(policy.mark);
    policy_ = policy;
    match_routing();
}

OpenedDevice NetworkSetup::open_device(int queues, const LinkSettings& settings, std::vector<Fd>& opened) {
    if (wishes_.device != 0) release_device(true);
    TunRequest request{policy_.device_name, policy_.tap, static_cast<std::size_t>(queues)};
    if (request.name.empty()) request.name = policy_.tap ? "tap" : "tun";
    if (!policy_.device_node.empty()) request.node = absolute_path(policy_.device_node, policy_.working_directory);

    const std::optional<LinkReport> persistent = find_link(request.name);
    Tun tun = open_tun(request);
    const std::optional<LinkReport> link = find_link(tun.name);
    if (!link) throw os_error("find the device " + tun.name, ENODEV);
    if (persistent && persistent->name == tun.name) journal_.record({persistent->state});

    device_name_ = tun.name;
    wishes_.device = link->state.index;
    wishes_.tap = policy_.tap;
    dns_.emplace(journal_, device_name_, wishes_.device, private_folder_);
    LinkSettings first = settings;
    if (first.gso_max_segments == 0) first.gso_max_segments = tun_gso_max_segments;
    set_link(first);
    opened = std::move(tun.queues);
    return {device_name_, wishes_.device};
}

void NetworkSetup::release_device(bool hold) {
    wishes_.device = 0;
    wishes_.is_held = hold;
    if (!hold) wishes_.routes = {};
    addresses_.clear();
    dns_.reset();
    dns_settings_.reset();
    nat_.clear();
    journal_.undo_if(std::not_fn(is_change_of<KernelRoute>));
    tables_.remove(journal_.firewall_table(FirewallJob::nat));
    match_routing();
}

void NetworkSetup::require_device() const {
    if (wishes_.device == 0) throw Error{"the tunnel has no device to configure", ""};
}

void NetworkSetup::set_link(const LinkSettings& settings) {
    require_device();
    if (settings.mac && !wishes_.tap) throw ConfigError{"lladdr", "a tun device has no MAC address", "use 'dev tap'"};
    const int error =
        set_link_state({wishes_.device, settings, nat_.empty() ? tunnel_device_group : gateway_device_group, true});
    if (error == EPERM && !policy_.routes) {
        const LinkState state = find_link(wishes_.device).value_or(LinkReport{}).state;
        if (state.up && (settings.mtu == 0 || state.settings.mtu == settings.mtu)) return;
        remarks_.say_once(fmt::format("there is no privilege to set {0} up; have root run 'ip link set {0} up mtu {1}'",
                                      device_name_, settings.mtu));
    } else if (error != 0) {
        throw os_error("set up " + device_name_, error, error == EPERM ? "" : "check tun-mtu, txqueuelen and lladdr");
    }
}

std::uint64_t NetworkSetup::device_drops() const {
    const std::optional<LinkReport> link = wishes_.device != 0 ? find_link(wishes_.device) : std::nullopt;
    return link ? link->transmit_drops : 0;
}

void NetworkSetup::set_addresses(const std::vector<InterfaceAddress>& addresses) {
    require_device();
    std::vector<Change> wanted;
    for (const InterfaceAddress& address : addresses) wanted.emplace_back(LinkAddress{wishes_.device, address});
    // The old go first: deleting a subnet's first address would take a new one in the same subnet with it.
    journal_.undo_all_but(wanted, is_change_of<LinkAddress>);
    addresses_ = addresses;
    add_addresses();
    match_routing();
}

void NetworkSetup::add_addresses() {
    const std::vector<LinkAddress> present = list_addresses();
    for (const InterfaceAddress& address : addresses_) {
        const LinkAddress link{wishes_.device, address};
        if (std::find(present.begin(), present.end(), link) != present.end()) continue;
        journal_.record({link});
        const int error = add_address(link);
        // An MTU under 1280 switches IPv6 off too, and shows as EINVAL.
        if (means_no_ipv6(address.local.address.family, error == EINVAL ? EAFNOSUPPORT : error)) {
            remarks_.say_once(
                fmt::format("IPv6 is off on {}, so the address {} is left out", device_name_, address.local),
                log::Level::info);
        } else if (error != 0 && error != EEXIST) {
            throw os_error(fmt::format("give {} the address {}", device_name_, address.local), error);
        }
    }
}

void NetworkSetup::set_routes(const Routes& routes) {
    require_device();
    wishes_.routes = routes;
    wishes_.chosen_table = policy_.route_table;  // only now, since a reload that is refused changes the policy too
    wishes_.is_held = false;
    match_routing();
}

void NetworkSetup::spare_server(const Endpoint& server, bool alone) {
    std::vector<Endpoint>& servers = wishes_.servers;
    if (alone && servers != std::vector{server}) servers.clear();
    if (!servers.empty() && servers.back() == server) return;
    std::erase(servers, server);
    if (servers.size() == most_remembered_servers) servers.erase(servers.begin());
    servers.push_back(server);
    match_routing();
}

void NetworkSetup::spare_port(Transport transport, std::uint16_t port) {
    if (wishes_.own_ports.emplace(transport, port).second) match_routing();
}

std::vector<Endpoint> NetworkSetup::spare_name_servers() {
    const std::vector<Endpoint> all = host_name_servers();
    wishes_.name_servers = all;
    std::erase_if(wishes_.name_servers,
                  [&](const Endpoint& server) { return std::ranges::count(wishes_.dns_servers, server.address) > 0; });
    if (wishes_.name_servers.empty()) wishes_.name_servers = all;
    match_routing();
    return wishes_.name_servers;
}

void NetworkSetup::match_routing() {
    has_routed_ = has_routed_ || policy_.routes;
    if (!has_routed_) return;
    wishes_.owns_addresses = !addresses_.empty();
    routing_ = keeper_.match(wishes_);
    match_guards();
}

bool NetworkSetup::is_bypassed(const IpAddress& address) const {
    return find_covering(routing_.bypassed, Network::host(address)) != routing_.bypassed.end();
}

void NetworkSetup::match_guards() {
    if (private_folder_ || !has_routed_) return;
    AddressGuard addresses{wishes_.device, routing_.own_addresses, policy_.serves_many, policy_.kill_switch};
    // To a router's other networks, a server's address is one like any other.
    std::erase_if(addresses.addresses, [&](const IpAddress& address) {
        return policy_.serves_many && host_forwards(journal_, address.family);
    });
    std::vector<nft::Chain> chains = address_guard_chains(addresses);
    const auto resolver = dns_ && !wishes_.routes.bypass_dns ? dns_->resolver_to_confine() : std::nullopt;
    if (guards_dns() || resolver) {
        DnsGuard dns{journal_.outer_marks(), routing_.other_tunnels, routing_.uplinks};
        if (!guards_dns()) {
            dns.only_user = resolver;
            // Those of containers and virtual machines, which have names of their own.
            for (const LinkReport& link : list_links()) {
                if (link.kind == "bridge" && !dns.uplinks.contains(link.state.index))
                    dns.open_devices.insert(link.state.index);
            }
        }
        std::vector<IpAddress> named = wishes_.dns_servers;
        for (const Endpoint& server : host_name_servers()) named.push_back(server.address);
        for (const Network& network : routing_.bypassed) {
            if (network == Network::host(network.address)) named.push_back(network.address);
        }
        for (const IpAddress& address : named) {
            if (is_bypassed(address) && dns.exceptions.size() < most_dns_exceptions)
                dns.exceptions.push_back(Network::host(address));
        }
        std::ranges::move(dns_guard_chains(dns), std::back_inserter(chains));
    }
    const std::string table = journal_.firewall_table(FirewallJob::guard);
    if (chains.empty()) return tables_.remove(table);
    if (const int error = tables_.put(table, std::move(chains))) {
        remarks_.say_once(fmt::format("the LAN can reach the tunnel's addresses{}: nftables says {}",
                                      guards_dns() ? ", and DNS may leak" : "", describe_errno(error)));
    }
}

void NetworkSetup::set_dns(DnsSettings settings) {
    require_device();
    std::vector<IpAddress> servers;
    for (const Endpoint& server : settings.servers) servers.push_back(server.address);
    if (std::exchange(wishes_.dns_servers, servers) != servers) match_routing();
    dns_settings_ = std::move(settings);
    match_dns();
}

void NetworkSetup::match_dns() {
    if (!dns_ || !dns_settings_) return;
    DnsSettings settings = *dns_settings_;
    if (guards_dns() && policy_.dns) {
        const auto is_open = [&](const Endpoint& server) { return is_bypassed(server.address); };
        settings.exclusive = std::ranges::none_of(host_name_servers(), is_open);
        if (settings.exclusive && settings.servers.empty()) settings.servers = borrow_name_servers();
    }
    dns_->set(std::move(settings));
    match_guards();
}

/// For a full tunnel that has none: those of the host's that can be reached through it, if the host would not use them
/// so.
std::vector<Endpoint> NetworkSetup::borrow_name_servers() {
    const std::vector<Endpoint> all = host_name_servers();
    std::vector<Endpoint> usable;
    for (const Endpoint& server : all) {
        if (server.address.is_v4() && !is_loopback(server.address) && !is_private(Network::host(server.address)))
            usable.push_back(server);
    }
    if (usable.empty()) {
        remarks_.say_once(
            "names may not resolve: the server gives no DNS server, and a full tunnel lets no query out to "
            "the local network; add --dhcp-option DNS ADDRESS, or allow the leak with "
            "--redirect-gateway bypass-dns");
    }
    // systemd-resolved asks each server on the link that it came from.
    return usable == all && find_dns_back_end() != DnsBackEnd::resolved ? std::vector<Endpoint>{} : usable;
}

void NetworkSetup::add_watches(std::vector<pollfd>& watched) const {
    for (const int fd : {keeper_.watch(), tables_.watch(), dns_ ? dns_->watch() : -1})
        watched.push_back({fd, POLLIN, 0});
}

void NetworkSetup::follow_host(std::span<const pollfd> watched, bool scripts_ran) {
    const auto has_news = [&](int fd) {
        return std::ranges::any_of(watched, [&](const pollfd& each) { return each.fd == fd && each.revents != 0; });
    };
    if (dns_ && has_news(dns_->watch())) dns_->keep();
    if (has_news(tables_.watch())) tables_.restore();
    const Instant start = now();
    if ((scripts_ran || has_news(keeper_.watch())) && keeper_.read_news(scripts_ran)) {
        // A script may use its route in the next line.
        next_repair_ = std::min(next_repair_, std::max(start + (scripts_ran ? 0ms : repair_settling_time), rested_at_));
    }
    if (start < next_repair_) return;
    next_repair_ = never;
    repair();
    rested_at_ = now() + (now() - start);  // a router's table takes long to read
}

void NetworkSetup::repair() try {
    if (const auto link = policy_.routes && wishes_.device != 0 ? find_link(wishes_.device) : std::nullopt) {
        if (!link->state.up && !link->is_enslaved) set_link({});
        add_addresses();
    }
    const bool guarded_dns = guards_dns();
    match_routing();
    if (guards_dns() != guarded_dns) match_dns();
} catch (const Error& error) {
    remarks_.say_once(error.what());
}

void NetworkSetup::set_nat(const std::vector<Network>& networks) {
    if (networks == nat_) return;
    if (networks.empty()) {
        journal_.undo_if(is_change_of<HeldSetting>);
        tables_.remove(journal_.firewall_table(FirewallJob::nat));
    } else {
        require_device();
        std::set<Family> guarded;
        for (const Network& network : networks) guarded.insert(network.address.family);
        std::erase_if(guarded, [&](Family family) { return host_forwards(journal_, family); });
        for (const Family family : guarded) require_forwarding_possible(family);
        if (const int error =
                tables_.put(journal_.firewall_table(FirewallJob::nat),
                            gateway_chains(networks, wishes_.device, guarded, forwarding_devices(journal_)))) {
            throw os_error("set up --nat", error, "it needs Linux 5.2 or later with nftables NAT");
        }
        for (const Network& network : networks) enable_forwarding(journal_, network.address.family);
        if (!guarded.empty())
            log::info("--nat: only the tunnel's traffic is forwarded; to route more, turn forwarding on beforehand");
        for (const std::string& each : obstacles_to_forwarding(device_name_, networks)) log::warning("--nat: {}", each);
    }
    nat_ = networks;
    if (wishes_.device != 0) set_link({});  // for its group
}

}  // namespace vpn::platform
