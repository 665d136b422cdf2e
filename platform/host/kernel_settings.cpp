#include "platform/host/kernel_settings.hpp"

#include <fcntl.h>

#include <set>

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "platform/files.hpp"

namespace vpn::platform {
namespace {

constexpr const char* ipv4_interfaces = "/proc/sys/net/ipv4/conf";
constexpr const char* ipv6_interfaces = "/proc/sys/net/ipv6/conf";
constexpr const char* ipv4_forwarding = "/proc/sys/net/ipv4/ip_forward";
constexpr const char* ipv6_forwarding = "/proc/sys/net/ipv6/conf/all/forwarding";

bool kernel_setting_is(const std::string& path, std::string_view digit) {
    return try_read_file(path).value_or("").starts_with(digit);
}

const char* forwarding_switch(Family family) {
    return family == Family::v4 ? ipv4_forwarding : ipv6_forwarding;
}

/// Sets errno if not. Only trying takes capabilities into account.
bool can_switch_forwarding(Family family) {
    return static_cast<bool>(Fd{::open(forwarding_switch(family), O_WRONLY | O_CLOEXEC)});
}

/// Switching the host's forwarding off again will clear this setting of every interface. What is held first is put
/// back last.
void hold_where_set(Journal& journal, const char* interfaces, std::string_view setting, bool host_is_off) {
    for (const std::string& interface : list_directory(interfaces)) {
        const std::string path = fmt::format("{}/{}/{}", interfaces, interface, setting);
        if (interface != "all" && kernel_setting_is(path, "1")) journal.hold_setting(path, "1", host_is_off);
    }
}

void enable_ipv4_forwarding(Journal& journal) {
    // Switching forwarding off again will switch this on, whatever it was before.
    const std::string redirects = fmt::format("{}/all/accept_redirects", ipv4_interfaces);
    const bool off = kernel_setting_is(ipv4_forwarding, "0");
    if (off || kernel_setting_is(redirects, "0")) journal.hold_setting(redirects, "0", off);
    hold_where_set(journal, ipv4_interfaces, "forwarding", off);
    journal.hold_setting(ipv4_forwarding, "1");
}

void enable_ipv6_forwarding(Journal& journal) {
    // A router ignores advertisements, and so loses its own default route, unless told otherwise.
    const bool off = kernel_setting_is(ipv6_forwarding, "0");
    for (const std::string& interface : list_directory(ipv6_interfaces)) {
        const std::string path = fmt::format("{}/{}/accept_ra", ipv6_interfaces, interface);
        if (interface == "all" || interface == "default") continue;
        const bool is_host = off && kernel_setting_is(fmt::format("{}/{}/forwarding", ipv6_interfaces, interface), "0");
        if (kernel_setting_is(path, "2") || (is_host && kernel_setting_is(path, "1"))) {
            journal.hold_setting(path, "2");
        }
    }
    for (const char* setting : {"forwarding", "force_forwarding"})
        hold_where_set(journal, ipv6_interfaces, setting, off);
    journal.hold_setting(ipv6_forwarding, "1");
}

}  // namespace

const char* forwarding_sysctl(Family family) {
    return family == Family::v4 ? "net.ipv4.ip_forward=1" : "net.ipv6.conf.all.forwarding=1";
}

bool forwards_from(const std::string& device, Family family) {
    const std::string own = family == Family::v4 ? fmt::format("{}/{}/forwarding", ipv4_interfaces, device)
                                                 : fmt::format("{}/{}/force_forwarding", ipv6_interfaces, device);
    if (kernel_setting_is(own, "1")) return true;
    return kernel_setting_is(forwarding_switch(family), "1") && !(family == Family::v4 && kernel_setting_is(own, "0"));
}

bool host_forwards(const Journal& journal, Family family) {
    return journal.host_setting(forwarding_switch(family)) != "0";
}

std::vector<int> forwarding_devices(const Journal& journal) {
    // Once a tunnel has turned it on for all, only those that it holds were on before.
    const bool is_off = kernel_setting_is(ipv4_forwarding, "0");
    std::vector<int> devices;
    for (const LinkReport& link : list_links()) {
        const std::string path = fmt::format("{}/{}/forwarding", ipv4_interfaces, link.name);
        if (is_off ? kernel_setting_is(path, "1") : journal.is_held(path)) devices.push_back(link.state.index);
    }
    return devices;
}

void require_forwarding_possible(Family family) {
    if (!kernel_setting_is(forwarding_switch(family), "0") || can_switch_forwarding(family)) return;
    const int error = errno;
    throw os_error(
        "turn on forwarding for --nat", error,
        fmt::format("run 'sysctl {0}' first, or start the container with --sysctl {0}", forwarding_sysctl(family)));
}

void enable_forwarding(Journal& journal, Family family) {
    require_forwarding_possible(family);
    if (!can_switch_forwarding(family)) return;  // it is on already, or the kernel lacks the family
    family == Family::v4 ? enable_ipv4_forwarding(journal) : enable_ipv6_forwarding(journal);
}

void warn_unless_forwarded(const Journal& journal, const std::string& device, const std::vector<Network>& networks) {
    if (networks.empty()) return;
    std::set<Network> own;
    for (const LinkAddress& link : list_addresses()) own.insert(Network::host(link.address.local.address));
    for (const Family family : {Family::v4, Family::v6}) {
        const auto beyond = std::ranges::find_if(networks, [&](const Network& network) {
            return network.address.family == family && !own.contains(network);
        });
        if (beyond == networks.end() || host_forwards(journal, family)) continue;
        // If the host's is on by now, that is for another tunnel's `nat`, which lets nothing else through.
        if (kernel_setting_is(forwarding_switch(family), "0") && forwards_from(device, family)) continue;
        log::warning("clients are pushed a route to {}, but this host does not forward; add --nat, or run 'sysctl {}'",
                     *beyond, forwarding_sysctl(family));
    }
}

}  // namespace vpn::platform
