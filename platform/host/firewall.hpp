#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "platform/net/links.hpp"
#include "platform/net/nftables.hpp"

namespace vpn::platform {

// The nftables tables that a tunnel may add.

/// The device group of every tunnel's device. A kill switch names this rather than one device, so it holds for the
/// next device after a reconnect and for a tunnel inside the tunnel, and never for a stranger that takes the name.
inline constexpr std::uint32_t tunnel_device_group = 11940;
/// That of a tunnel with `nat`, so that each such tunnel lets the others' traffic through, and nobody else's.
inline constexpr std::uint32_t gateway_device_group = tunnel_device_group + 1;
/// Makes one group of the two.
inline constexpr std::uint32_t tunnel_group_mask = ~std::uint32_t{1};

inline bool has_tunnel_group(const LinkReport& link) {
    return (link.state.group & tunnel_group_mask) == tunnel_device_group;
}

/// Lets out only what goes into a tunnel, what carries one of `marks`, and what it takes to join a network. A
/// `translator` device, unless that is 0, may pass on as IPv6 what has been let into it.
std::vector<nft::Chain> kill_switch_chains(const std::vector<std::uint32_t>& marks, int translator);

/// Masquerades the networks. In the `guarded` families, whose forwarding is on for our sake alone, it forwards only
/// what comes out of a gateway's tunnel, and the replies, and IPv4 from the `routers`, devices that forwarded
/// before.
std::vector<nft::Chain> gateway_chains(const std::vector<Network>& networks, int device,
                                       const std::set<Family>& guarded, const std::vector<int>& routers);

struct AddressGuard {
    int device = 0;
    std::vector<IpAddress> addresses;
    bool trusts_tunnels = false;  ///< servers on one host often share an address
    bool confines = false;        ///< nor may packets from them leave outside a tunnel, whatever a rule says
};
/// Drops packets for the tunnel's addresses that arrive outside it, with which a neighbour could learn of its
/// connections and inject into them.
std::vector<nft::Chain> address_guard_chains(const AddressGuard& guard);

struct DnsGuard {
    std::vector<std::uint32_t> marks;
    std::set<int> open_devices;
    std::set<int> uplinks;
    std::vector<Network> exceptions;
    std::optional<std::uint32_t> only_user;  ///< else every program's queries, and those that are forwarded
};
/// Refuses DNS, plain or over TLS, that would leave outside a tunnel. Resolvers bind to an interface or ask the LAN,
/// and no route stops either.
std::vector<nft::Chain> dns_guard_chains(const DnsGuard& guard);

/// A tunnel's nftables tables, put back whenever another program deletes them, as reloading the host's firewall does.
class KeptTables {
public:
    /// Makes or replaces the table, unless it is so already. Returns 0 or an errno.
    [[nodiscard]] int put(const std::string& name, std::vector<nft::Chain> chains);
    void remove(const std::string& name);
    /// Leaves the table to whoever deletes it.
    void release(const std::string& name) { tables_.erase(name); }

    /// Becomes readable when restore() should be called. -1 until there has been a table.
    [[nodiscard]] int watch() const { return watch_.get(); }
    void restore();

private:
    std::map<std::string, std::vector<nft::Chain>> tables_;
    Fd watch_;
};

}  // namespace vpn::platform
