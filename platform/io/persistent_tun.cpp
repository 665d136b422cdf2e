#include "platform/io/persistent_tun.hpp"

#include <linux/if_tun.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "core/base/format.hpp"
#include "platform/files.hpp"

namespace vpn::platform {
namespace {

template <typename Value>
void configure_tun(const Tun& tun, unsigned long request, Value value, std::string_view property) {
    if (::ioctl(tun.queues.front().get(), request, value) != 0) {
        throw os_error(fmt::format("set the {} of '{}'", property, tun.name));
    }
}

}  // namespace

std::string make_persistent_tun(const TunRequest& request, const PersistentTunSettings& settings) {
    const Tun tun = open_tun(request);
    if (settings.owner) configure_tun(tun, TUNSETOWNER, static_cast<unsigned long>(*settings.owner), "owner");
    if (settings.group) configure_tun(tun, TUNSETGROUP, static_cast<unsigned long>(*settings.group), "group");
    if (settings.mac_address) {
        ifreq interface {};
        interface.ifr_hwaddr.sa_family = ARPHRD_ETHER;
        std::copy(settings.mac_address->begin(), settings.mac_address->end(), interface.ifr_hwaddr.sa_data);
        configure_tun(tun, SIOCSIFHWADDR, &interface, "MAC address");
    }
    configure_tun(tun, TUNSETPERSIST, 1UL, "persistence");  // last, so that a failure leaves no device behind
    return tun.name;
}

void remove_persistent_tun(const TunRequest& request) {
    if (::if_nametoindex(request.name.c_str()) == 0) {
        throw Error{fmt::format("there is no device '{}'", request.name), "`ip tuntap` lists them"};
    }
    configure_tun(open_tun(request), TUNSETPERSIST, 0UL, "persistence");
}

}  // namespace vpn::platform
