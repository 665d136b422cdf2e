#include "core/server/address_pool.hpp"

namespace vpn {
namespace {

/// The distance from `first` up to `address`, or the most there can be if they differ above the low 32 bits.
std::uint32_t pool_distance(const IpAddress& first, const IpAddress& address) {
    const auto low = [](const IpAddress& of) { return load32(of.bytes().last(4).data()); };
    const std::uint32_t distance = low(address) - low(first);
    return first.plus(distance) == address ? distance : UINT32_MAX;
}

}  // namespace

AddressPool::AddressPool(const PoolConfig& range, int step)
    : range_{range},
      step_{step},
      size_{std::min((Index{pool_distance(range.first, range.last)} + 1) / step, max_size)} {}

std::optional<AddressPool::Index> AddressPool::index_of(const IpAddress& address) const {
    if (address < range_.first || address > range_.last) return std::nullopt;
    const Index index = pool_distance(range_.first, address) / step_;
    return index < size_ ? std::optional{index} : std::nullopt;
}

IpAddress AddressPool::address_of(Index index) const {
    return range_.first.plus(static_cast<std::int64_t>(index) * step_);
}

bool AddressPool::in_use(Index index) const {
    const auto lease = leases_.find(index);
    return lease != leases_.end() && !lease->second.free;
}

std::optional<AddressPool::Index> AddressPool::choose(const std::string& owner, const std::optional<IpAddress>& wish) {
    if (const auto last = by_owner_.find(owner); last != by_owner_.end() && !in_use(last->second)) return last->second;
    if (const auto wished = wish ? index_of(*wish) : std::nullopt; wished && !leases_.contains(*wished)) return wished;
    while (leases_.contains(next_unused_)) ++next_unused_;
    if (next_unused_ < size_) return next_unused_;
    return free_.empty() ? std::nullopt : std::optional{free_.front()};
}

void AddressPool::take(Index index, const std::string& owner) {
    Lease& lease = leases_[index];
    if (lease.free) free_.erase(*lease.free);
    by_owner_.erase(lease.owner);
    lease = {};
    if (!owner.empty() && by_owner_.emplace(owner, index).second) lease.owner = owner;
}

std::optional<IpAddress> AddressPool::acquire(const std::string& owner, const std::optional<IpAddress>& wish) {
    const auto index = choose(owner, wish);
    if (!index) return std::nullopt;
    take(*index, owner);
    return address_of(*index);
}

bool AddressPool::claim(const IpAddress& address) {
    const auto index = index_of(address);
    if (!index || in_use(*index)) return false;
    take(*index, {});
    return true;
}

void AddressPool::release(const IpAddress& address) {
    const auto index = index_of(address);
    if (index && in_use(*index)) leases_.at(*index).free = free_.insert(free_.end(), *index);
}

bool AddressPool::remember(const std::string& owner, const IpAddress& address) {
    const auto index = index_of(address);
    if (!index || leases_.contains(*index) || by_owner_.contains(owner)) return false;
    take(*index, owner);
    release(address);
    return true;
}

std::map<std::string, IpAddress> AddressPool::remembered() const {
    std::map<std::string, IpAddress> addresses;
    for (const auto& [owner, index] : by_owner_) addresses.emplace(owner, address_of(index));
    return addresses;
}

}  // namespace vpn
