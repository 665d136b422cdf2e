#include "platform/io/udp/path_limits.hpp"

#include <linux/rtnetlink.h>

#include "platform/net/links.hpp"
#include "platform/net/netlink.hpp"
#include "platform/socket_address.hpp"

namespace vpn::platform {

std::size_t path_mtu(int socket, const IpAddress& destination) {
    std::uint32_t mark = 0;  // without it, a full tunnel's own route would be found
    socklen_t size = sizeof mark;
    ::getsockopt(socket, SOL_SOCKET, SO_MARK, &mark, &size);

    NetlinkRequest request{RTM_GETROUTE, 0,
                           rtmsg{.rtm_family = static_cast<std::uint8_t>(address_family(destination.family)),
                                 .rtm_dst_len = static_cast<std::uint8_t>(destination.bits())}};
    request.bytes(RTA_DST, destination.bytes()).u32(RTA_MARK, mark);
    std::size_t route_mtu = 0;
    int device = 0;
    ask_kernel(request, [&](const NetlinkMessage& message) {
        const NetlinkAttributes route = message.parse<rtmsg>().second;
        route_mtu = NetlinkAttributes{route.find(RTA_METRICS)}.u32(RTAX_MTU);
        device = static_cast<int>(route.u32(RTA_OIF));
    });
    if (route_mtu != 0 || device == 0) return route_mtu;
    const std::optional<LinkReport> link = find_link(device);
    return link ? static_cast<std::size_t>(link->state.settings.mtu) : 0;
}

std::optional<SegmentLimit> SegmentLimits::find(const IpAddress& destination, Instant now) {
    const std::lock_guard lock{mutex_};
    if (now >= expiry_) {
        limits_.clear();
        empty_ = true;
    }
    const auto found = limits_.find(destination);
    return found == limits_.end() ? std::nullopt : std::optional{found->second};
}

void SegmentLimits::set(const IpAddress& destination, const SegmentLimit& limit, Instant now) {
    const std::lock_guard lock{mutex_};
    if (limits_.size() >= capacity) limits_.clear();
    if (limits_.empty()) expiry_ = now + lifetime;
    limits_[destination] = limit;
    empty_ = false;
}

}  // namespace vpn::platform
