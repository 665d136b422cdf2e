#include "platform/net/network_watcher.hpp"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <limits>

#include "platform/clock.hpp"
#include "platform/files.hpp"
#include "platform/net/netlink.hpp"
#include "platform/net/routing.hpp"

namespace vpn::platform {
namespace {

/// Longer than the two clocks can seem apart because we were preempted between reading them.
constexpr Duration shortest_sleep = 500ms;

Duration time_spent_asleep() {
    const auto awake = std::chrono::steady_clock::now().time_since_epoch();
    return now().time_since_epoch() - std::chrono::duration_cast<Duration>(awake);
}

/// A wall-clock timer that never expires, but is cancelled when that clock jumps against the monotonic one, as it
/// does on resume.
bool arm_clock_watch(const Fd& timer) {
    const itimerspec far_future{.it_value = {std::numeric_limits<time_t>::max(), 0}};
    return ::timerfd_settime(timer.get(), TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &far_future, nullptr) == 0;
}

/// A device that goes down loses its IPv4 routes without a word. A new device is reported with every flag changed.
bool has_gone_down(const ifinfomsg& link) {
    return link.ifi_change != ~0U && (link.ifi_change & ~link.ifi_flags & IFF_UP) != 0;
}

bool is_network_news(const NetlinkMessage& message, int ignored_device) {
    if (message.type == RTM_NEWLINK) {
        const ifinfomsg link = message.parse<ifinfomsg>().first;
        return link.ifi_index != ignored_device && has_gone_down(link);
    }
    if (message.type == RTM_NEWROUTE || message.type == RTM_DELROUTE) {
        const auto [header, attributes] = message.parse<rtmsg>();
        const bool own_device = ignored_device != 0 && static_cast<int>(attributes.u32(RTA_OIF)) == ignored_device;
        return !own_device && header.rtm_protocol != routing_tag && header.rtm_table != RT_TABLE_LOCAL &&
               header.rtm_protocol != RTPROT_KERNEL && (header.rtm_flags & RTM_F_CLONED) == 0;
    }
    if (message.type != RTM_NEWADDR && message.type != RTM_DELADDR) return false;
    const ifaddrmsg header = message.parse<ifaddrmsg>().first;
    return static_cast<int>(header.ifa_index) != ignored_device && header.ifa_scope < RT_SCOPE_LINK;
}

}  // namespace

NetworkWatcher::NetworkWatcher()
    : netlink_{subscribe_to_netlink(NETLINK_ROUTE, {RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR,
                                                    RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE})},
      clock_{::timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC)},
      poller_{::epoll_create1(EPOLL_CLOEXEC)},
      time_asleep_{time_spent_asleep()} {
    epoll_event readable{.events = EPOLLIN};
    if (!netlink_ || !arm_clock_watch(clock_) ||
        ::epoll_ctl(poller_.get(), EPOLL_CTL_ADD, netlink_.get(), &readable) != 0 ||
        ::epoll_ctl(poller_.get(), EPOLL_CTL_ADD, clock_.get(), &readable) != 0) {
        throw os_error("watch the network for changes");
    }
}

NetworkWatcher::Changes NetworkWatcher::read() {
    Changes changes{.resumed = read_clock()};
    const bool complete = drain_netlink(
        netlink_, [&](const NetlinkMessage& message) { changes.network |= is_network_news(message, ignored_device_); });
    if (!complete) changes.network = true;
    return changes;
}

bool NetworkWatcher::read_clock() {
    std::uint64_t expirations = 0;
    if (::read(clock_.get(), &expirations, sizeof expirations) < 0 && errno == ECANCELED) arm_clock_watch(clock_);
    const Duration before = std::exchange(time_asleep_, time_spent_asleep());
    return time_asleep_ - before > shortest_sleep;
}

}  // namespace vpn::platform
