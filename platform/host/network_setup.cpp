#include "platform/host/network_setup.hpp"

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "platform/files.hpp"
#include "platform/host/firewall.hpp"
#include "platform/host/kernel_settings.hpp"
#include "platform/host/leftovers.hpp"
#include "platform/io/tun.hpp"
#include "platform/runtime_directory.hpp"

namespace vpn::platform {
namespace {

constexpr std::string_view guard_job = "guard";
constexpr std::string_view nat_job = "nat";

bool is_setting_for(Purpose purpose, const Change& change) {
    return is_change_of<HeldSetting>(change) && std::get<HeldSetting>(change).purpose == purpose;
}

/// The kernel was built or booted without IPv6, or it is switched off for the device.
bool means_no_ipv6(const IpAddress& address, int error) {
    return !address.is_v4() && (error == EAFNOSUPPORT || error == EOPNOTSUPP || error == EACCES);
}

std::vector<KernelRoute> host_routes_for(const Routes& wanted) {
    const auto leaves_tunnel = [](const Route& route) { return route.via != Route::Via::tunnel; };
    if (std::none_of(wanted.routes.begin(), wanted.routes.end(), leaves_tunnel)) return {};  // a router's may be huge
    std::vector<KernelRoute> routes = list_host_routes(Family::v4);
    for (const KernelRoute& route : list_host_routes(Family::v6)) routes.push_back(route);
    return routes;
}

std::string repaired_runtime_directory() {
    repair_host();
    return make_runtime_directory();
}

}  // namespace

void repair_host() {
    if (const auto folder = find_runtime_directory()) Journal::repair(*folder);
    repair_resolv_conf(system_resolv_conf);
}

std::optional<Gateway> find_default_gateway(Family family) {
    const std::optional<KernelRoute> route = best_default_route(list_host_routes(family), family, 0);
    const std::optional<LinkReport> link = route ? find_link(route->device) : std::nullopt;
    if (!route || !link) return std::nullopt;
    return Gateway{route->gateway, link->name, route->device};
}

NetworkSetup::NetworkSetup(const std::optional<std::string>& private_folder)
    : private_folder_{private_folder},
      isolated_{private_folder.has_value()},
      journal_{private_folder ? *private_folder : repaired_runtime_directory()} {}

OpenedDevice NetworkSetup::open_device(const Policy& policy, int queues, const LinkSettings& settings,
                                       std::vector<Fd>& opened) {
    release_device();
    TunRequest request{policy.device_name, policy.tap, static_cast<std::size_t>(queues)};
    if (request.name.empty()) request.name = policy.tap ? "tap" : "tun";
    if (!policy.device_node.empty()) request.node = absolute_path(policy.device_node, policy.working_directory);

    const std::optional<LinkReport> persistent = find_link(request.name);
    Tun tun = open_tun(request);
    const std::optional<LinkReport> link = find_link(tun.name);
    if (!link) throw os_error("find the device " + tun.name, ENODEV);
    if (persistent && persistent->name == tun.name) journal_.record({persistent->state});

    device_name_ = tun.name;
    device_ = link->state.index;
    tap_ = policy.tap;
    dns_.emplace(journal_, device_name_, device_, private_folder_);
    LinkSettings first = settings;
    if (first.gso_max_segments == 0) first.gso_max_segments = tun_gso_max_segments;
    set_link(first);
    opened = std::move(tun.queues);
    return {device_name_, device_};
}

void NetworkSetup::release_device() {
    journal_.undo_if([](const Change&) { return true; });
    for (const std::string_view job : {guard_job, nat_job}) tables_.release(own_table(job).name);
    device_ = 0;
    routes_.reset();
    dns_.reset();
    dns_servers_.clear();
    nat_.clear();
    guarded_.clear();
    remarks_ = {};
}

void NetworkSetup::require_device() const {
    if (device_ == 0) throw Error{"the tunnel has no device to configure", ""};
}

void NetworkSetup::set_link(const LinkSettings& settings) {
    require_device();
    if (settings.mac && !tap_) throw ConfigError{"lladdr", "a tun device has no MAC address", "use 'dev tap'"};
    if (const int error =
            set_link_state({device_, settings, nat_.empty() ? tunnel_device_group : gateway_device_group, true})) {
        throw os_error("set up " + device_name_, error, error == EPERM ? "" : "check tun-mtu, txqueuelen and lladdr");
    }
}

std::uint64_t NetworkSetup::device_drops() const {
    const std::optional<LinkReport> link = device_ != 0 ? find_link(device_) : std::nullopt;
    return link ? link->transmit_drops : 0;
}

void NetworkSetup::set_addresses(const std::vector<InterfaceAddress>& addresses) {
    require_device();
    std::vector<Change> wanted;
    for (const InterfaceAddress& address : addresses) wanted.emplace_back(LinkAddress{device_, address});
    // The old go first: deleting a subnet's first address would take a new one in the same subnet with it.
    journal_.undo_all_but(wanted, is_change_of<LinkAddress>);

    const std::vector<LinkAddress> present = list_addresses();
    for (const InterfaceAddress& address : addresses) {
        const LinkAddress link{device_, address};
        if (std::find(present.begin(), present.end(), link) != present.end()) continue;
        journal_.record({link});
        const int error = add_address(link);
        // An MTU under 1280 switches IPv6 off too, and shows as EINVAL.
        if (means_no_ipv6(address.local.address, error == EINVAL ? EAFNOSUPPORT : error)) {
            remarks_.say_once(
                fmt::format("IPv6 is off on {}, so the address {} is left out", device_name_, address.local),
                log::Level::info);
        } else if (error != 0 && error != EEXIST) {
            throw os_error(fmt::format("give {} the address {}", device_name_, address.local), error);
        }
    }
    if (isolated_ && !routes_) routes_.emplace();
    apply_routes();
}

void NetworkSetup::set_routes(const Routes& routes) {
    require_device();
    routes_ = routes;
    apply_routes();
}

void NetworkSetup::apply_routes() {
    if (!routes_) return;
    RoutingFacts facts{journal_.id(),    journal_.outer_marks(),   device_, tap_, isolated_,
                       list_addresses(), host_routes_for(*routes_)};
    for (const Endpoint& server : dns_servers_) facts.dns_servers.push_back(server.address);
    const RoutePlan plan = plan_routes(*routes_, facts);
    for (const std::string& problem : plan.problems) remarks_.say_once(problem);

    std::vector<Change> wanted{plan.routes.begin(), plan.routes.end()};
    wanted.insert(wanted.end(), plan.rules.begin(), plan.rules.end());
    journal_.record(wanted);
    guard_addresses(plan.rules.empty() ? std::vector<LinkAddress>{} : facts.addresses);
    if (!plan.rules.empty()) loosen_reverse_path_filter(journal_);
    // The new go in before the old come out, so that no packet slips through in between; and once more afterwards,
    // since the kernel takes some different routes for the same.
    install(plan);
    if (journal_.undo_all_but(wanted, is_change_of<KernelRoute, RoutingRule>)) install(plan);
    if (plan.rules.empty()) journal_.undo_if([](const Change& old) { return is_setting_for(Purpose::routing, old); });
}

void NetworkSetup::install(const RoutePlan& plan) {
    for (const KernelRoute& route : plan.routes) {
        const int error = add_route(route);
        if (error == 0 || error == EEXIST || means_no_ipv6(route.destination.address, error)) continue;
        // With the last resort in place, a missing route loses traffic but leaks none.
        const bool last_resort = route.kind == KernelRoute::Kind::unreachable && route.destination.prefix == 0;
        if (last_resort) throw os_error("set up the full tunnel", error);
        remarks_.say_once(fmt::format("no route to {}: {}", route.destination, describe_errno(error)));
    }
    for (const RoutingRule& rule : plan.rules) {
        const int error = add_rule(rule);
        // A kernel that has IPv6 but no rules for it would leak.
        const bool no_ipv6 = means_no_ipv6(rule.destination.address, error) && !file_exists("/proc/sys/net/ipv6");
        if (error == 0 || error == EEXIST || no_ipv6) continue;
        throw os_error("add a routing rule", error, "a full tunnel needs a kernel with policy routing");
    }
}

void NetworkSetup::guard_addresses(const std::vector<LinkAddress>& addresses) {
    std::vector<IpAddress> own;
    for (const LinkAddress& link : addresses) {
        if (link.device == device_) own.push_back(link.address.local.address);
    }
    if (own == guarded_) return;
    guarded_ = own;
    if (own.empty()) return remove_table(guard_job);
    if (const int error = put_table(guard_job, address_guard_chains(own, device_))) {
        remarks_.say_once("the tunnel's addresses can be reached from the LAN: nftables says " + describe_errno(error));
    }
}

void NetworkSetup::set_dns(const DnsSettings& settings) {
    require_device();
    dns_servers_ = settings.servers;
    apply_routes();
    dns_->set(settings);
}

void NetworkSetup::set_nat(const std::vector<Network>& networks) {
    if (networks == nat_) return;
    if (networks.empty()) {
        journal_.undo_if([](const Change& old) { return is_setting_for(Purpose::nat, old); });
        remove_table(nat_job);
    } else {
        require_device();
        std::set<Family> guarded;
        for (const Network& network : networks) guarded.insert(network.address.family);
        std::erase_if(guarded, [&](Family family) { return host_forwards(journal_, family); });
        if (const int error = put_table(nat_job, gateway_chains(networks, device_, guarded))) {
            throw os_error("set up --nat", error, "it needs Linux 5.2 or later with nftables NAT");
        }
        for (const Network& network : networks) enable_forwarding(journal_, network.address.family);
        if (!guarded.empty())
            log::info("--nat: only the tunnel's traffic is forwarded; to route more, turn forwarding on beforehand");
        warn_of_forwarding_firewalls(device_name_);
    }
    nat_ = networks;
    if (device_ != 0) set_link({});  // for its group
}

FirewallTable NetworkSetup::own_table(std::string_view job) const {
    return {fmt::format("vpn-{}-{}", job, journal_.id())};
}

int NetworkSetup::put_table(std::string_view job, std::vector<nft::Chain> chains) {
    const FirewallTable table = own_table(job);
    journal_.record({table});
    return tables_.put(table.name, std::move(chains));
}

void NetworkSetup::remove_table(std::string_view job) {
    const FirewallTable table = own_table(job);
    tables_.release(table.name);
    journal_.undo_if([&](const Change& old) { return old == Change{table}; });
}

}  // namespace vpn::platform
