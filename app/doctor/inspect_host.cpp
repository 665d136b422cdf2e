#include <algorithm>

#include "app/doctor/gathering.hpp"
#include "core/base/format.hpp"
#include "platform/files.hpp"
#include "platform/host/dns.hpp"
#include "platform/host/firewall.hpp"
#include "platform/host/kernel_settings.hpp"
#include "platform/host/other_firewalls.hpp"
#include "platform/host/resolv_conf.hpp"
#include "platform/host/resolved.hpp"
#include "platform/net/links.hpp"
#include "platform/net/routing.hpp"

namespace vpn::app {
namespace {

using doctor::Facts;
using doctor::Subject;
using platform::LinkReport;

/// The address a third (0x55) or two thirds (0xaa) of the way through the network.
IpAddress sample_of(const Network& network, std::uint8_t pattern) {
    IpAddress sample = network.base().address;
    const IpAddress last = network.last();
    for (std::size_t at = 0; at < sample.octets.size(); ++at) sample.octets[at] |= last.octets[at] & pattern;
    return sample;
}

Network internet(Family family) {
    return family == Family::v4 ? Network{} : Network{{Family::v6, {0x20}}, 3};
}

LinkReport link_towards(const IpAddress& address) {
    return platform::find_link(platform::find_way_out(address, 0)).value_or(LinkReport{});
}

void inspect_routes(Facts& facts, int device) {
    const Subject& subject = facts.subject;
    const auto is_astray = [&](const IpAddress& address) {
        const int way = platform::find_way_out(address, 0);
        // IPv6 may be off, or blocked on purpose.
        return way != device && way != platform::loopback_index && (way != 0 || address.is_v4()) &&
               std::ranges::none_of(subject.bypassed, [&](const Network& each) { return each.contains(address); });
    };
    for (const Network& route : subject.routes) {
        if (route.prefix > 1 && is_astray(sample_of(route, 0x55)) && is_astray(sample_of(route, 0xaa)))
            facts.detours.push_back({route, link_towards(sample_of(route, 0x55)).name});
    }
    for (const Family family : {Family::v4, Family::v6}) {
        for (const IpAddress& address : {sample_of(internet(family), 0x55), sample_of(internet(family), 0xaa)}) {
            const LinkReport link = link_towards(address);
            if (!subject.is_full || !is_astray(address) || link.name.empty() || has_tunnel_group(link)) continue;
            facts.leaks.push_back({internet(family), link.name});
            break;
        }
    }
}

void inspect_resolvers(Facts& facts) {
    const Subject& subject = facts.subject;
    std::vector<Endpoint> used =
        platform::name_servers_in(platform::try_read_file(platform::system_resolv_conf).value_or(""));
    if (platform::find_dns_back_end() == platform::DnsBackEnd::resolved && !platform::bypasses_resolved()) {
        attempt([](const Error&) {},  // the stub is then all that can be seen
                [&] {
                    used = platform::link_servers(subject.device);
                    if (used.empty()) used = platform::host_name_servers();
                });
    }
    for (const Endpoint& server : used) {
        const std::string device = link_towards(server.address).name;
        if (device.empty()) continue;
        if (!platform::is_local_stub(server)) facts.resolver = {Network::host(server.address), device};
        break;
    }
    std::vector<Endpoint>& asked = facts.asked_name_servers;
    if (subject.relays_all_names) {
        asked = used;
    } else if (!subject.name_servers.empty()) {
        if (!subject.encrypts_queries) asked = subject.name_servers;
    } else if (subject.is_full && facts.resolver && facts.resolver->device == subject.device) {
        asked.push_back({facts.resolver->network.address, dns_port});
    }
    asked.resize(std::min(asked.size(), platform::most_servers_asked));
}

void inspect_gateway(Facts& facts, const std::vector<platform::LinkAddress>& addresses) {
    const Subject& subject = facts.subject;
    std::vector<Network> forwarded = subject.forwarded;
    for (const platform::LinkAddress& own : addresses) std::erase(forwarded, Network::host(own.address.local.address));
    for (const Family family : {Family::v4, Family::v6}) {
        const auto is_of_family = [&](const Network& each) { return each.address.family == family; };
        const bool will_turn_it_on = subject.masquerades && !subject.is_connected();
        if (will_turn_it_on || std::ranges::none_of(forwarded, is_of_family)) continue;
        if (platform::forwards_from(subject.device, family)) continue;
        facts.unforwarded.push_back(fmt::format("this host does not forward its clients' traffic; {}run `sysctl {}`",
                                                subject.masquerades ? "" : "add `nat`, or ",
                                                platform::forwarding_sysctl(family)));
    }

    facts.sees_firewalls = platform::can_read_firewalls();
    const auto add = [&](const std::vector<std::string>& found) {
        facts.firewalls.insert(facts.firewalls.end(), found.begin(), found.end());
    };
    for (const auto& [transport, local] : subject.ports) {
        std::string uplink = link_towards(sample_of(internet(local.address.family), 0x55)).name;
        if (uplink.empty() && !facts.lans.empty()) uplink = facts.lans.front().device;
        add(platform::obstacles_to_callers(uplink, transport, local));
    }
    if (subject.device.empty()) return;
    if (!forwarded.empty()) add(platform::obstacles_to_forwarding(subject.device, subject.routes));
    if (subject.serves_names) add(platform::obstacles_to_queries(subject.device, *subject.serves_names));
    if (subject.far_end) facts.inward_firewalls = platform::obstacles_to_answers(subject.device, *subject.far_end);
}

}  // namespace

void inspect_host(Facts& facts) {
    const Subject& subject = facts.subject;
    const std::vector<platform::LinkAddress> addresses = platform::list_addresses();
    const auto device = subject.is_connected() ? platform::find_link(subject.device) : std::nullopt;
    const bool is_bridged = device && device->is_enslaved;
    for (const platform::LinkAddress& address : addresses) {
        const LinkReport link = platform::find_link(address.device).value_or(LinkReport{});
        if (has_tunnel_group(link) || is_bridged || address.subnet().prefix == address.subnet().address.bits())
            continue;
        facts.lans.push_back({address.subnet(), link.name});
    }
    inspect_gateway(facts, addresses);
    if (!device) return;
    facts.sees_routes = !is_bridged && !subject.routes.empty();
    if (facts.sees_routes) inspect_routes(facts, device->state.index);
    inspect_resolvers(facts);
}

}  // namespace vpn::app
