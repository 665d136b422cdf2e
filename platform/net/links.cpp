#include "platform/net/links.hpp"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/if_arp.h>

#include "platform/net/netlink.hpp"
#include "platform/socket_address.hpp"

namespace vpn::platform {
namespace {

LinkReport parse_link(const NetlinkMessage& message) {
    const auto [header, attributes] = message.parse<ifinfomsg>();
    LinkSettings settings{.mtu = static_cast<int>(attributes.u32(IFLA_MTU)),
                          .queue_length = static_cast<int>(attributes.u32(IFLA_TXQLEN)),
                          .gso_max_size = static_cast<int>(attributes.u32(IFLA_GSO_MAX_SIZE)),
                          .gso_max_segments = static_cast<int>(attributes.u32(IFLA_GSO_MAX_SEGS))};
    if (const Bytes mac = attributes.find(IFLA_ADDRESS); mac.size() == sizeof(MacAddress)) {
        settings.mac = value_of_bytes<MacAddress>(mac);
    }
    std::string kind = NetlinkAttributes{attributes.find(IFLA_LINKINFO)}.text(IFLA_INFO_KIND);
    if (kind == "tun" && header.ifi_type == ARPHRD_ETHER) kind = "tap";
    return {attributes.text(IFLA_IFNAME),
            {header.ifi_index, settings, attributes.u32(IFLA_GROUP), (header.ifi_flags & IFF_UP) != 0},
            value_of_bytes<rtnl_link_stats64>(attributes.find(IFLA_STATS64)).tx_dropped,
            kind,
            attributes.u32(IFLA_MASTER) != 0};
}

std::optional<LinkReport> query_link(const NetlinkRequest& request) {
    std::optional<LinkReport> link;
    ask_kernel(request, [&](const NetlinkMessage& message) { link = parse_link(message); });
    return link;
}

NetlinkRequest address_request(int type, int flags, const LinkAddress& link) {
    const Network& local = link.address.local;
    NetlinkRequest request{type, flags,
                           ifaddrmsg{.ifa_family = static_cast<std::uint8_t>(address_family(local.address.family)),
                                     .ifa_prefixlen = static_cast<std::uint8_t>(local.prefix),
                                     .ifa_flags = static_cast<std::uint8_t>(local.address.is_v4() ? 0 : IFA_F_NODAD),
                                     .ifa_index = static_cast<std::uint32_t>(link.device)}};
    request.bytes(IFA_LOCAL, local.address.bytes());
    request.bytes(IFA_ADDRESS, link.address.peer.value_or(local.address).bytes());
    return request;
}

}  // namespace

std::optional<LinkReport> find_link(int index) {
    return query_link({RTM_GETLINK, 0, ifinfomsg{.ifi_index = index}});
}

std::optional<LinkReport> find_link(const std::string& name) {
    return query_link(NetlinkRequest{RTM_GETLINK, 0, ifinfomsg{}}.text(IFLA_IFNAME, name));
}

std::vector<LinkReport> list_links() {
    std::vector<LinkReport> links;
    ask_kernel({RTM_GETLINK, NLM_F_DUMP, ifinfomsg{}},
               [&](const NetlinkMessage& message) { links.push_back(parse_link(message)); });
    return links;
}

int set_link_state(const LinkState& state) {
    const unsigned flags = state.up ? unsigned{IFF_UP} : 0;
    NetlinkRequest request{RTM_SETLINK, 0,
                           ifinfomsg{.ifi_index = state.index, .ifi_flags = flags, .ifi_change = IFF_UP}};
    const auto put = [&](int type, int value) {
        if (value > 0) request.u32(type, static_cast<std::uint32_t>(value));
    };
    put(IFLA_MTU, state.settings.mtu);
    put(IFLA_TXQLEN, state.settings.queue_length);
    put(IFLA_GSO_MAX_SIZE, state.settings.gso_max_size);
    put(IFLA_GSO_MAX_SEGS, state.settings.gso_max_segments);
    if (state.settings.mac) request.bytes(IFLA_ADDRESS, *state.settings.mac);
    request.u32(IFLA_GROUP, state.group);
    return ask_kernel(request);
}

Network LinkAddress::subnet() const {
    return Network{address.peer.value_or(address.local.address), address.local.prefix}.base();
}

int add_address(const LinkAddress& address) {
    NetlinkRequest request = address_request(RTM_NEWADDR, NLM_F_CREATE | NLM_F_EXCL, address);
    const Network& local = address.address.local;
    if (local.address.is_v4() && local.prefix < 31) request.bytes(IFA_BROADCAST, local.last().bytes());
    return ask_kernel(request);
}

int delete_address(const LinkAddress& address) {
    return ask_kernel(address_request(RTM_DELADDR, 0, address));
}

std::vector<LinkAddress> list_addresses() {
    std::vector<LinkAddress> addresses;
    ask_kernel({RTM_GETADDR, NLM_F_DUMP, ifaddrmsg{}}, [&](const NetlinkMessage& message) {
        const auto [header, attributes] = message.parse<ifaddrmsg>();
        const std::optional<IpAddress> far = attributes.address(IFA_ADDRESS);
        if (!far || header.ifa_scope >= RT_SCOPE_LINK) return;
        const IpAddress local = attributes.address(IFA_LOCAL).value_or(*far);
        addresses.push_back(
            {static_cast<int>(header.ifa_index), {{local, header.ifa_prefixlen}, local == *far ? std::nullopt : far}});
    });
    return addresses;
}

}  // namespace vpn::platform
