#include "platform/io/tun.hpp"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>

#include "core/base/format.hpp"
#include "platform/files.hpp"

namespace vpn::platform {
namespace {

std::string tun_advice(int error, const TunRequest& request) {
    switch (error) {
        case EPERM:
        case EACCES: return "run as root (with sudo) or with CAP_NET_ADMIN";
        case ENOENT:
        case ENXIO:
        case ENODEV: return fmt::format("load the driver with 'modprobe tun', or give the container {}", request.node);
        case EBUSY: return "another program has it open; stop that one or choose another name with --dev";
        case EINVAL: return "the name is not valid or belongs to a device of another kind; choose another with --dev";
        default: return {};
    }
}

[[noreturn]] void throw_tun_error(std::string_view what, int error, const TunRequest& request) {
    throw os_error(fmt::format("open {}", what), error, tun_advice(error, request));
}

/// Adds one queue to `tun` and learns its name. Returns 0 or the errno of the refusal.
int attach_tun_queue(Tun& tun, const TunRequest& request, bool multi_queue) {
    Fd queue{::open(request.node.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC)};
    if (!queue) throw_tun_error(request.node, errno, request);

    ifreq interface {};
    tun.name.copy(interface.ifr_name, IFNAMSIZ - 1);
    interface.ifr_flags = static_cast<short>((request.tap ? IFF_TAP : IFF_TUN) | IFF_NO_PI | IFF_VNET_HDR |
                                             (multi_queue ? IFF_MULTI_QUEUE : 0));
    if (::ioctl(queue.get(), TUNSETIFF, &interface) != 0) return errno;

    // A persistent device remembers both settings from its last user.
    const int header_size = 10;
    if (::ioctl(queue.get(), TUNSETVNETHDRSZ, &header_size) != 0) return errno;
    if (::ioctl(queue.get(), TUNSETOFFLOAD, 0UL) != 0) return errno;

    tun.name = interface.ifr_name;
    tun.queues.push_back(std::move(queue));
    return 0;
}

template <typename Value>
void configure_tun(const Tun& tun, unsigned long request, Value value, std::string_view property) {
    if (::ioctl(tun.queues.front().get(), request, value) != 0) {
        throw os_error(fmt::format("set the {} of '{}'", property, tun.name));
    }
}

}  // namespace

Tun open_tun(const TunRequest& request) {
    const std::string what = fmt::format("{} device '{}'", request.tap ? "TAP" : "TUN", request.name);
    if (request.name.size() >= IFNAMSIZ) {
        throw Error{fmt::format("cannot open {}: the name is too long", what), "use at most 15 characters"};
    }
    Tun tun{.name = request.name == "tun" || request.name == "tap" ? request.name + "%d" : request.name};

    // Any number of programs may attach to a multi-queue device, and each would get some of the packets. So a
    // device that exists is first asked for as a single queue, which only one can hold.
    const bool exists = ::if_nametoindex(tun.name.c_str()) != 0;
    bool multi_queue = request.queues > 1 && !exists;
    int error = attach_tun_queue(tun, request, multi_queue);
    if (error == EINVAL) {
        multi_queue = !multi_queue;
        error = attach_tun_queue(tun, request, multi_queue);
    }
    if (error != 0) throw_tun_error(what, error, request);

    ifreq state{};
    const bool persistent =
        ::ioctl(tun.queues[0].get(), TUNGETIFF, &state) == 0 && (state.ifr_flags & IFF_PERSIST) != 0;
    if (exists && !persistent) throw_tun_error(what, EBUSY, request);

    while (multi_queue && tun.queues.size() < request.queues) {
        if (attach_tun_queue(tun, request, true) != 0) break;
    }
    return tun;
}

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
