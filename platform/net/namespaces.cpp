#include "platform/net/namespaces.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <sched.h>
#include <sys/mount.h>

#include "core/base/format.hpp"
#include "platform/files.hpp"
#include "platform/net/links.hpp"
#include "platform/net/netlink.hpp"
#include "platform/net/routing.hpp"
#include "platform/process/account.hpp"
#include "platform/process/child.hpp"
#include "platform/process/pipe.hpp"

namespace vpn::platform {
namespace {

constexpr const char* own_network_namespace = "/proc/thread-self/ns/net";

void require_accepted(int error, std::string_view action) {
    if (error != 0) throw os_error(action, error);
}

void join_namespace(const Fd& target) {
    if (::setns(target.get(), 0) != 0) throw os_error("enter a namespace");
}

/// Takes the thread back to the network namespace that it was in.
class ReturnTicket {
public:
    ReturnTicket() = default;
    ReturnTicket(const ReturnTicket&) = delete;
    ReturnTicket& operator=(const ReturnTicket&) = delete;
    ~ReturnTicket() {
        if (::setns(home_.get(), CLONE_NEWNET) != 0) std::terminate();  // going on would configure the wrong host
    }

private:
    Fd home_ = open_for_reading(own_network_namespace);
};

Error no_namespaces_error(int error) {
    return Error{fmt::format("cannot make a network namespace: {}", describe_errno(error)),
                 "run with sudo, or allow unprivileged user namespaces", ExitCode::no_privilege};
}

void unshare_network() {
    if (::unshare(CLONE_NEWNET) != 0) throw no_namespaces_error(errno);
    require_accepted(set_link_state({.index = loopback_index, .up = true}), "bring loopback up");
}

/// The new network namespace is the process's own, so that it has somewhere it is allowed to return to.
void unshare_user_and_network(const Account& inside) {
    const Account outside{::geteuid(), ::getegid()};
    if (::unshare(CLONE_NEWUSER) != 0) throw no_namespaces_error(errno);
    overwrite_file("/proc/self/setgroups", "deny");
    overwrite_file("/proc/self/uid_map", fmt::format("{} {} 1", inside.uid, outside.uid));
    overwrite_file("/proc/self/gid_map", fmt::format("{} {} 1", inside.gid, outside.gid));
    unshare_network();
}

int index_of_link(const std::string& name) {
    const std::optional<LinkReport> link = find_link(name);
    if (!link) throw os_error("find the interface " + name, ENODEV);
    return link->state.index;
}

void raise_link(const std::string& name, const Network& address) {
    const int index = index_of_link(name);
    require_accepted(add_address({index, {address}}), "add the address " + address.to_string());
    require_accepted(set_link_state({.index = index, .up = true}), "bring up " + name);
}

}  // namespace

void become_namespace_root() {
    unshare_user_and_network({0, 0});
}

bool can_make_namespaces() {
    return has_capability(CAP_SYS_ADMIN) && has_net_admin();
}

void use_private_resolver(const std::string& file) {
    if (::unshare(CLONE_NEWNS) != 0 || ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
        throw os_error("make a mount namespace");
    }
    // Named through its descriptor, a symbolic link is itself covered, rather than a target that is about to be hidden.
    const Fd place{::open("/etc/resolv.conf", O_PATH | O_NOFOLLOW | O_CLOEXEC)};
    if (!place ||
        ::mount(file.c_str(), fmt::format("/proc/self/fd/{}", place.get()).c_str(), nullptr, MS_BIND, nullptr) != 0) {
        throw os_error("cover /etc/resolv.conf", errno, errno == ENOENT ? "create an empty one" : "");
    }
    // These would resolve names, or do more, outside the tunnel.
    for (const char* folder : {"/run/systemd/resolve", "/var/run/nscd", "/run/avahi-daemon", "/run/dbus"}) {
        if (file_exists(folder) && ::mount("none", folder, "tmpfs", MS_RDONLY, "mode=755") != 0) {
            throw os_error(fmt::format("hide {}", folder));
        }
    }
}

NetworkNamespace::NetworkNamespace() {
    if (!can_make_namespaces()) throw no_namespaces_error(EPERM);
    const ReturnTicket ticket;
    unshare_network();
    network_ = open_for_reading(own_network_namespace);
}

NetworkNamespace NetworkNamespace::for_any_user() {
    if (can_make_namespaces()) return {};
    Message made = compute_in_child([] {
        unshare_user_and_network({::geteuid(), ::getegid()});
        // There, ping's file capability counts for nothing. It can do without, and we can do without ping.
        const Fd ping_groups{::open("/proc/sys/net/ipv4/ping_group_range", O_WRONLY | O_CLOEXEC)};
        if (ping_groups) write_all(ping_groups.get(), fmt::format("{0} {0}", ::getegid()), "ping_group_range");
        Message namespaces;
        namespaces.fds.push_back(open_for_reading("/proc/self/ns/user"));
        namespaces.fds.push_back(open_for_reading(own_network_namespace));
        return namespaces;
    });
    return {std::move(made.fds.at(0)), std::move(made.fds.at(1))};
}

void NetworkNamespace::enter() const {
    if (user_) join_namespace(user_);
    join_namespace(network_);
}

void NetworkNamespace::run(const std::function<void()>& work) const {
    const ReturnTicket ticket;
    join_namespace(network_);
    work();
}

void NetworkNamespace::connect(const Network& address, const NetworkNamespace& other, const Network& other_address,
                               const std::string& device) const {
    NetlinkRequest request{RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, ifinfomsg{}};
    request.text(IFLA_IFNAME, device).nest(IFLA_LINKINFO).text(IFLA_INFO_KIND, "veth").nest(IFLA_INFO_DATA);
    request.nest(VETH_INFO_PEER).append(bytes_of_value(ifinfomsg{})).text(IFLA_IFNAME, device);
    request.u32(IFLA_NET_NS_FD, static_cast<std::uint32_t>(other.network_.get())).end().end().end();
    run([&] {
        require_accepted(ask_kernel(request), "make a veth pair");
        raise_link(device, address);
    });
    other.run([&] { raise_link(device, other_address); });
}

void NetworkNamespace::add_route(const Network& destination, const IpAddress& gateway) const {
    run([&] {
        require_accepted(platform::add_route({.destination = destination, .gateway = gateway}),
                         "add a route to " + destination.to_string());
    });
}

void NetworkNamespace::shape(const std::string& device, std::uint64_t bits_per_second,
                             std::uint32_t queue_bytes) const {
    constexpr std::uint32_t burst = 3200;  // two frames
    const std::uint64_t rate = bits_per_second / 8;
    tc_tbf_qopt bucket{.limit = queue_bytes};
    bucket.rate.linklayer = TC_LINKLAYER_ETHERNET;
    bucket.rate.rate = static_cast<std::uint32_t>(std::min<std::uint64_t>(rate, UINT32_MAX));
    run([&] {
        NetlinkRequest request{RTM_NEWQDISC, NLM_F_CREATE | NLM_F_REPLACE,
                               tcmsg{.tcm_ifindex = index_of_link(device), .tcm_parent = TC_H_ROOT}};
        request.text(TCA_KIND, "tbf").nest(TCA_OPTIONS).bytes(TCA_TBF_PARMS, bytes_of_value(bucket));
        request.bytes(TCA_TBF_RATE64, bytes_of_value(rate));
        request.u32(TCA_TBF_BURST, burst).end();
        require_accepted(ask_kernel(request), "limit the rate of " + device);
    });
}

}  // namespace vpn::platform
