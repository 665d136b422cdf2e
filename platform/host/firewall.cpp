#include "platform/host/firewall.hpp"

#include <netinet/icmp6.h>

#include "core/base/log.hpp"
#include "platform/files.hpp"

namespace vpn::platform {
namespace {

constexpr std::uint8_t multicast_report_v2 = 143;
constexpr std::array<std::uint16_t, 2> dns_ports{53, 853};

nft::Match into_a_tunnel() {
    return nft::output_group(tunnel_device_group, tunnel_group_mask);
}

nft::Match out_of_a_tunnel() {
    return nft::input_group(tunnel_device_group, tunnel_group_mask);
}

}  // namespace

std::vector<nft::Chain> kill_switch_chains(const std::vector<std::uint32_t>& marks, int translator) {
    nft::Chain output{nft::Chain::Hook::output, true};
    const auto allow = [&](nft::Match match) { output.rules.push_back({{std::move(match)}}); };
    allow(into_a_tunnel());
    for (const std::uint32_t mark : marks) allow(nft::mark(mark));
    allow(nft::output_device(loopback_index));
    allow(nft::udp_ports(68, 67));    // DHCP
    allow(nft::udp_ports(546, 547));  // DHCPv6
    for (const std::uint8_t type : std::initializer_list<std::uint8_t>{
             ND_ROUTER_SOLICIT, ND_NEIGHBOR_SOLICIT, ND_NEIGHBOR_ADVERT, MLD_LISTENER_REPORT, multicast_report_v2}) {
        allow(nft::icmpv6_type(type));
    }
    // Containers and virtual machines are routed through the host, and must not get around it.
    nft::Chain forward{nft::Chain::Hook::forward, true, {{{into_a_tunnel()}}, {{out_of_a_tunnel()}}}};
    if (translator != 0) {
        for (const auto way : {nft::input_device, nft::output_device})
            forward.rules.push_back({{nft::family(Family::v6), way(translator)}});
    }
    return {output, forward};
}

std::vector<nft::Chain> gateway_chains(const std::vector<Network>& networks, int device,
                                       const std::set<Family>& guarded, const std::vector<int>& routers) {
    nft::Chain chain{nft::Chain::Hook::postrouting};
    for (const Network& network : networks) {
        chain.rules.push_back({{nft::source(network), nft::other_than(nft::output_device(device)),
                                nft::other_than(nft::output_device(loopback_index))},
                               nft::Action::masquerade});
    }
    nft::Chain forward{nft::Chain::Hook::forward,
                       false,
                       {{{nft::input_group(gateway_device_group)}},
                        {{nft::output_group(gateway_device_group), nft::known_connection()}}}};
    // With br_netfilter loaded, frames that only cross a bridge come this way too.
    for (const LinkReport& link : list_links()) {
        if (link.kind != "bridge") continue;
        forward.rules.push_back({{nft::input_device(link.state.index), nft::output_device(link.state.index)}});
    }
    for (const int router : routers) forward.rules.push_back({{nft::family(Family::v4), nft::input_device(router)}});
    for (const Family family : guarded) forward.rules.push_back({{nft::family(family)}, nft::Action::drop});
    return guarded.empty() ? std::vector{chain} : std::vector{chain, forward};
}

std::vector<nft::Chain> address_guard_chains(const AddressGuard& guard) {
    if (guard.addresses.empty()) return {};
    const nft::Match inside = guard.trusts_tunnels ? out_of_a_tunnel() : nft::input_device(guard.device);
    nft::Chain arriving{nft::Chain::Hook::prerouting, false, {{{inside}}, {{nft::input_device(loopback_index)}}}};
    nft::Chain leaving{nft::Chain::Hook::leaving, false, {{{into_a_tunnel()}}, {{nft::output_device(loopback_index)}}}};
    for (const IpAddress& address : guard.addresses) {
        arriving.rules.push_back({{nft::destination(Network::host(address))}, nft::Action::drop});
        leaving.rules.push_back({{nft::source(Network::host(address))}, nft::Action::drop});
    }
    return guard.confines ? std::vector{arriving, leaving} : std::vector{arriving};
}

std::vector<nft::Chain> dns_guard_chains(const DnsGuard& guard) {
    nft::Chain output{nft::Chain::Hook::output, false, {{{into_a_tunnel()}}, {{nft::output_device(loopback_index)}}}};
    for (const std::uint32_t mark : guard.marks) output.rules.push_back({{nft::mark(mark)}});
    for (const int device : guard.open_devices) output.rules.push_back({{nft::output_device(device)}});
    // Containers may ask each other, on a bridge that is no uplink.
    nft::Chain forward{nft::Chain::Hook::forward};
    for (const Network& network : guard.exceptions) {
        for (nft::Chain* chain : {&output, &forward}) chain->rules.push_back({{nft::destination(network)}});
    }
    for (const Transport transport : {Transport::udp, Transport::tcp}) {
        // A connection left waiting would deliver its query once the tunnel has stopped.
        const nft::Action refusal = transport == Transport::tcp ? nft::Action::reset : nft::Action::drop;
        for (const std::uint16_t port : dns_ports) {
            const nft::Match query = nft::destination_port(transport, port);
            output.rules.push_back(
                {{query, guard.only_user ? nft::socket_owner(*guard.only_user) : nft::Match{}}, refusal});
            for (const int device : guard.uplinks) {
                // Frames that only cross a bridge may come this way too.
                forward.rules.push_back(
                    {{nft::output_device(device), nft::other_than(nft::input_device(device)), query}, refusal});
            }
        }
    }
    return guard.only_user ? std::vector{output} : std::vector{output, forward};
}

int KeptTables::put(const std::string& name, std::vector<nft::Chain> chains) {
    if (const auto kept = tables_.find(name); kept != tables_.end() && kept->second == chains) return 0;
    if (!watch_) watch_ = nft::watch_changes();
    const int error = nft::replace_table(name, chains);
    if (error == 0) tables_[name] = std::move(chains);
    return error;
}

void KeptTables::remove(const std::string& name) {
    if (tables_.erase(name) > 0) nft::delete_table(name);
}

void KeptTables::restore() {
    if (!nft::reports_deleted_table(watch_)) return;
    const std::vector<std::string> present = nft::list_tables();
    for (const auto& [name, chains] : tables_) {
        if (std::ranges::count(present, name) > 0) continue;
        const int error = nft::replace_table(name, chains);
        log::limited(log::Level::warning, "another program deleted the nftables table {}; {}", name,
                     error == 0 ? "it is back" : "it cannot be put back: " + describe_errno(error));
    }
}

}  // namespace vpn::platform
