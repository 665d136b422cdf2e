#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/config/client_settings.hpp"

namespace vpn {

/// Hands out the addresses of one family, and gives a returning client the one that it had.
class AddressPool {
public:
    static constexpr std::size_t max_size = 65536;

    /// A lease is `step` addresses, named by its first.
    AddressPool(const PoolConfig& range, int step);

    /// In order of preference: the owner's last address, its wish if nobody ever had that, one never used, the one
    /// that has been free longest. An empty owner is not remembered.
    std::optional<IpAddress> acquire(const std::string& owner, const std::optional<IpAddress>& wish = std::nullopt);
    /// Takes the lease that holds a fixed address out of use. False if it is in use, or not in the pool.
    bool claim(const IpAddress& address);
    void release(const IpAddress& address);

    /// Keeps a lease for its owner while others last. False if it is out of range, or either has been given already.
    bool remember(const std::string& owner, const IpAddress& address);
    [[nodiscard]] std::map<std::string, IpAddress> remembered() const;
    [[nodiscard]] int prefix() const { return range_.prefix; }
    /// Empty if it is kept for nobody.
    [[nodiscard]] std::string owner_of(const IpAddress& address) const;

private:
    using Index = std::size_t;
    struct Lease {
        std::string owner;
        std::optional<std::list<Index>::iterator> free;  ///< its place in `free_`; none while it is in use
    };

    [[nodiscard]] std::optional<Index> index_of(const IpAddress& address) const;
    [[nodiscard]] IpAddress address_of(Index index) const;
    [[nodiscard]] bool in_use(Index index) const;
    std::optional<Index> choose(const std::string& owner, const std::optional<IpAddress>& wish);
    void take(Index index, const std::string& owner);

    PoolConfig range_;
    int step_;
    Index size_;
    Index next_unused_ = 0;
    std::map<Index, Lease> leases_;  ///< only those that were ever used
    std::map<std::string, Index> by_owner_;
    std::list<Index> free_;
};

/// One of a client's tunnel addresses.
struct Assignment {
    std::optional<InterfaceAddress> address;
    bool holds_lease = false;
    bool is_fixed = false;  ///< by ifconfig-push or its kin
};

/// The server's two pools, in the terms of its topology.
class Addressing {
public:
    explicit Addressing(const Config& config);

    /// Makes `assignment` the fixed address if there is one, else one from the family's pool, if there is a pool.
    /// False if that is empty. Names in `owner` that start with a control character stay out of the pool file.
    bool assign(Family family, Assignment& assignment, const std::optional<InterfaceAddress>& fixed,
                const std::string& owner, const std::optional<IpAddress>& wish = std::nullopt);
    void release(Assignment& assignment);
    /// For whom an IPv4 address is kept, if anybody.
    [[nodiscard]] std::string owner_of(const IpAddress& address) const { return ipv4_ ? ipv4_->owner_of(address) : ""; }

    /// OpenVPN's ifconfig-pool-persist format: lines of "name,IPv4,IPv6". Warns of each line that it cannot use.
    void load(std::string_view text, std::string_view source);
    [[nodiscard]] std::string save() const;

private:
    /// What is wrong with the line, if anything.
    std::string_view load_line(std::string_view line);
    std::optional<AddressPool>& pool(Family family) { return family == Family::v4 ? ipv4_ : ipv6_; }
    [[nodiscard]] InterfaceAddress interface_for(const IpAddress& lease) const;

    DeviceConfig device_;
    std::optional<AddressPool> ipv4_;
    std::optional<AddressPool> ipv6_;
};

}  // namespace vpn
