#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>

#include "core/config/config.hpp"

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

}  // namespace vpn
