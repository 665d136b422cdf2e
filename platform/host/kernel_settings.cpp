#include "platform/host/kernel_settings.hpp"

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

void enable_ipv4_forwarding(Journal& journal) {
    // Switching forwarding off again will switch this on, whatever it was before.
    const std::string redirects = fmt::format("{}/all/accept_redirects", ipv4_interfaces);
    const bool off = kernel_setting_is(ipv4_forwarding, "0");
    if (off || kernel_setting_is(redirects, "0")) journal.hold_setting(Purpose::nat, redirects, "0", off);
    journal.hold_setting(Purpose::nat, ipv4_forwarding, "1");
}

void enable_ipv6_forwarding(Journal& journal) {
    if (!file_exists(ipv6_forwarding)) return;
    // A router ignores advertisements, and so loses its own default route, unless told otherwise.
    const bool off = kernel_setting_is(ipv6_forwarding, "0");
    for (const std::string& interface : list_directory(ipv6_interfaces)) {
        const std::string path = fmt::format("{}/{}/accept_ra", ipv6_interfaces, interface);
        if (interface == "all" || interface == "default") continue;
        if (kernel_setting_is(path, "2") || (off && kernel_setting_is(path, "1"))) {
            journal.hold_setting(Purpose::nat, path, "2");
        }
    }
    journal.hold_setting(Purpose::nat, ipv6_forwarding, "1");
}

}  // namespace

bool host_forwards(const Journal& journal, Family family) {
    return journal.host_setting(family == Family::v4 ? ipv4_forwarding : ipv6_forwarding) != "0";
}

void enable_forwarding(Journal& journal, Family family) {
    family == Family::v4 ? enable_ipv4_forwarding(journal) : enable_ipv6_forwarding(journal);
}

}  // namespace vpn::platform
