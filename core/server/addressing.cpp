#include "core/server/addressing.hpp"

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"

namespace vpn {
namespace {

/// The distance from `first` up to `address`, or the most there can be if they differ above the low 32 bits.
std::uint32_t pool_distance(const IpAddress& first, const IpAddress& address) {
    const auto low = [](const IpAddress& of) { return load32(of.bytes().last(4).data()); };
    const std::uint32_t distance = low(address) - low(first);
    return first.plus(distance) == address ? distance : UINT32_MAX;
}

bool has_shared_subnet(const DeviceConfig& device) {
    return device.type == DeviceType::tap || device.topology == Topology::subnet;
}

bool has_net30_blocks(const DeviceConfig& device) {
    return !has_shared_subnet(device) && device.topology == Topology::net30;
}

std::optional<IpAddress> own_address(const std::optional<InterfaceAddress>& address) {
    return address ? std::optional{address->local.address} : std::nullopt;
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

std::string AddressPool::owner_of(const IpAddress& address) const {
    const auto lease = leases_.find(index_of(address).value_or(size_));
    return lease != leases_.end() ? lease->second.owner : "";
}

Addressing::Addressing(const Config& config) : device_{config.device} {
    if (auto range = config.server.ipv4_pool) {
        if (has_net30_blocks(device_)) range->first = range->first.plus(3).masked(30);
        ipv4_.emplace(*range, has_net30_blocks(device_) ? 4 : 1);
    }
    if (config.server.ipv6_pool) ipv6_.emplace(*config.server.ipv6_pool, 1);
    for (const auto& own : {own_address(device_.ipv4), own_address(device_.ipv6)}) {
        if (own && pool(own->family)) pool(own->family)->claim(*own);
    }
}

InterfaceAddress Addressing::interface_for(const IpAddress& lease) const {
    if (!lease.is_v4()) return {{lease, ipv6_->prefix()}, own_address(device_.ipv6)};
    if (has_shared_subnet(device_)) return {{lease, ipv4_->prefix()}};
    if (has_net30_blocks(device_)) return {Network::host(lease.plus(2)), lease.plus(1)};
    return {Network::host(lease), own_address(device_.ipv4)};
}

bool Addressing::assign(Family family, Assignment& assignment, const std::optional<InterfaceAddress>& fixed,
                        const std::string& owner, const std::optional<IpAddress>& wish) {
    std::optional<AddressPool>& from = pool(family);
    if (fixed && fixed != assignment.address) {
        release(assignment);
        assignment = {fixed, from && from->claim(fixed->local.address)};
    }
    if (fixed) assignment.is_fixed = true;
    if (assignment.address || !from) return true;
    const auto lease = from->acquire(owner, wish);
    if (lease) assignment = {interface_for(*lease), true};
    return lease.has_value();
}

void Addressing::release(Assignment& assignment) {
    const auto address = own_address(assignment.address);
    if (address && assignment.holds_lease) pool(address->family).value().release(*address);
    assignment = {};
}

void Addressing::load(std::string_view text, std::string_view source) {
    constexpr std::size_t most_named = 64;
    std::size_t faulty = 0;
    for (std::size_t number = 1; !text.empty(); ++number) {
        const auto [raw, rest] = cut(text, '\n');
        const std::string_view line = trim(raw);
        text = rest;
        const std::string_view problem = load_line(line);
        if (problem.empty() || line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
        if (++faulty <= most_named)
            log::warning("{}:{}: '{:.200}' is left out: {}", source, number, printable(line), problem);
    }
    if (faulty > most_named) log::warning("{}: {} more lines are left out", source, faulty - most_named);
}

std::string_view Addressing::load_line(std::string_view line) {
    // A name may hold commas, so the addresses are taken from the right.
    std::string_view name = line;
    std::vector<IpAddress> addresses;
    for (int field = 0; field < 2 && name.find(',') != std::string_view::npos; ++field) {
        const std::string_view last = trim(name.substr(name.rfind(',') + 1));
        const auto address = IpAddress::parse(last);
        if (!address && !last.empty()) break;
        if (address) addresses.push_back(*address);
        name = name.substr(0, name.rfind(','));
    }
    if (name.empty() || addresses.empty()) return "write NAME,IPV4,IPV6";
    const auto is_kept = [&](const IpAddress& address) {
        return pool(address.family) && pool(address.family)->remember(std::string{name}, address);
    };
    if (std::cmp_equal(std::ranges::count_if(addresses, is_kept), addresses.size())) return {};
    return "an address is outside the pool, or it or the name is on an earlier line";
}

std::string Addressing::save() const {
    std::map<std::string, std::pair<std::string, std::string>> rows;
    if (ipv4_) {
        for (const auto& [owner, address] : ipv4_->remembered()) rows[owner].first = address.to_string();
    }
    if (ipv6_) {
        for (const auto& [owner, address] : ipv6_->remembered()) rows[owner].second = address.to_string();
    }
    std::string text;
    for (const auto& [owner, row] : rows) {
        if (printable(owner) == owner) text += fmt::format("{},{},{}\n", owner, row.first, row.second);
    }
    return text;
}

}  // namespace vpn
