#include "core/data/tables/route_table.hpp"

#include <bit>

namespace vpn {

std::size_t RouteTable::Hash::operator()(const Bits& bits) const noexcept {
    // Routes come from the operator, so no one can aim at a bucket, and the table's prime size does the mixing.
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    return std::rotl(bits.first, 32) ^ bits.second * golden_ratio;
}

RouteTable::Bits RouteTable::leading_bits(const IpAddress& address, int prefix) {
    const auto mask = [](int ones) { return ones <= 0 ? 0 : ~std::uint64_t{0} << (64 - std::min(ones, 64)); };
    return {load64(address.octets.data()) & mask(prefix), load64(&address.octets[8]) & mask(prefix - 64)};
}

Peer::Channel* RouteTable::add(const Network& network, Peer::Channel& owner) {
    Routes& routes = by_family_[static_cast<std::size_t>(network.address.family)];
    return std::exchange(routes[network.prefix][leading_bits(network.address, network.prefix)], &owner);
}

void RouteTable::remove(const Network& network, const Peer::Channel& owner) {
    Routes& routes = by_family_[static_cast<std::size_t>(network.address.family)];
    const auto level = routes.find(network.prefix);
    if (level == routes.end()) return;
    const auto route = level->second.find(leading_bits(network.address, network.prefix));
    if (route == level->second.end() || route->second != &owner) return;
    level->second.erase(route);
    if (level->second.empty()) routes.erase(level);
}

bool RouteTable::contains(const Network& network) const {
    const Routes& routes = by_family_[static_cast<std::size_t>(network.address.family)];
    const auto level = routes.find(network.prefix);
    return level != routes.end() && level->second.contains(leading_bits(network.address, network.prefix));
}

Peer::Channel* RouteTable::find(const IpAddress& address) const {
    for (const auto& [prefix, level] : by_family_[static_cast<std::size_t>(address.family)]) {
        if (const auto route = level.find(leading_bits(address, prefix)); route != level.end()) return route->second;
    }
    return nullptr;
}

}  // namespace vpn
