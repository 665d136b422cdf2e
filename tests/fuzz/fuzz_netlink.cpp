// Any datagram from the kernel, put to everything that reads netlink. This program has a socket() of its own, whose far
// end it plays itself, so no request reaches the kernel. What was read is asked for again, and the request, read as a
// reply, must say the same.

#include <linux/netlink.h>
#include <sys/socket.h>

#include "platform/host/other_firewalls.hpp"
#include "platform/host/rule_plan.hpp"
#include "platform/io/udp/path_limits.hpp"
#include "platform/net/links.hpp"
#include "platform/net/network_watcher.hpp"
#include "platform/net/nftables.hpp"
#include "platform/net/routing.hpp"
#include "tests/fuzz/harness.hpp"

namespace {

using namespace vpn;
using namespace vpn::platform;
using test::require;

struct PlayedKernel {
    Buffer reply;
    int replies_left = 0;
    std::vector<Fd> ends;  ///< of the sockets that have been opened
};

PlayedKernel& played_kernel() {
    static PlayedKernel kernel;
    return kernel;
}

/// Only so many sockets get it, or a chain could jump to itself without end.
void reply_with(Bytes datagram, int sockets = 1) {
    played_kernel() = {to_buffer(datagram), sockets};
}

/// Makes the request that `change` sends the next reply.
void echo(const std::function<int()>& change) {
    reply_with({}, 0);
    require(change() == 0);
    Buffer request(1 << 15);
    const ssize_t size = ::recv(played_kernel().ends.at(0).get(), request.data(), request.size(), MSG_DONTWAIT);
    require(size > 0);
    reply_with(Bytes{request}.first(static_cast<std::size_t>(size)));
}

std::vector<ListedRoute> all_routes() {
    return list_routes([](const ListedRoute&) { return true; });
}

void check_links(Bytes datagram) {
    reply_with(datagram);
    const std::vector<LinkReport> links = list_links();
    require(played_kernel().ends.size() == 1);  // before anything is changed: it is this kernel that is asked
    for (const LinkReport& link : links) {
        const LinkSettings& has = link.state.settings;
        if (std::min({has.mtu, has.queue_length, has.gso_max_size, has.gso_max_segments}) < 0) continue;
        echo([&] { return set_link_state(link.state); });
        require(list_links().at(0).state == link.state);
    }
    reply_with(datagram);
    for (const LinkAddress& address : list_addresses()) {
        echo([&] { return add_address(address); });
        require(list_addresses() == std::vector{address});
    }
}

void check_routes(Bytes datagram) {
    reply_with(datagram);
    for (ListedRoute route : all_routes()) {
        echo([&] { return add_route(route); });
        route.destination = route.destination.base();
        const ListedRoute read = all_routes().at(0);
        require(read == route && read.origin == RouteOrigin::tunnel);
    }
    reply_with(datagram, 3);
    find_way_out({}, 0);
    path_mtu(-1, {});
}

void check_rules(Bytes datagram) {
    constexpr std::uint32_t id = 11930;
    reply_with(datagram);
    const RuleFacts facts{.id = id, .present = list_rules()};
    for (ListedRule rule : facts.present) {
        echo([&] { return copy_rule(rule, id); });
        rule.priority = id;
        const ListedRule copy = list_rules().at(0);
        require(copy == rule && copy.has_our_tag && copy.matches_all == rule.matches_all);
    }
    // Copies of copies would multiply at each repair.
    require(std::ranges::none_of(plan_rules(Family::v4, facts).copies, &ListedRule::has_our_tag));
}

void check_firewalls(Bytes datagram) {
    constexpr int chain_dumps = 6;
    const IpAddress client{Family::v4, {10, 8, 0, 2}};
    const auto check = [&](const std::function<std::vector<std::string>()>& find_obstacles) {
        reply_with(datagram, chain_dumps);
        for (const std::string& sentence : find_obstacles())
            require(!sentence.starts_with("another firewall (table vpn-"));
    };
    check([&] { return obstacles_to_forwarding("tun0", {{client, 24}}); });
    check([&] { return obstacles_to_queries("tun0", client); });
    check([&] { return obstacles_to_callers("eth0", Transport::udp, {IpAddress{Family::v6}, 1194}); });
    check([&] { return obstacles_to_answers("tun0", client); });
}

void check_news(Bytes datagram) {
    reply_with(datagram, 3);
    nft::list_tables();
    const Fd watch = nft::watch_changes();
    NetworkWatcher watcher;
    // Each reads all there is at once.
    nft::reports_deleted_table(watch);
    watcher.read();
    require(!nft::reports_deleted_table(watch) && !watcher.read().network);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved
extern "C" int socket(int /*domain*/, int /*type*/, int /*protocol*/) noexcept {
    PlayedKernel& kernel = played_kernel();
    std::array<int, 2> pair{};
    require(::socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, pair.data()) == 0);
    if (kernel.replies_left-- > 0) require(::send(pair[1], kernel.reply.data(), kernel.reply.size(), 0) >= 0);
    kernel.ends.emplace_back(pair[1]);
    return pair[0];
}

extern "C" int bind(int /*socket*/, const sockaddr* address, socklen_t /*size*/) noexcept {
    return address->sa_family == AF_NETLINK ? 0 : -1;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    // Each message may cost a few descriptors.
    const Bytes datagram{data, std::min<std::size_t>(size, 2048)};
    for (const auto check : {check_links, check_routes, check_rules, check_firewalls, check_news}) check(datagram);
    return 0;
}
