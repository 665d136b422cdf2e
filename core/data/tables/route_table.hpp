#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "core/data/peer.hpp"

namespace vpn {

/// Longest-prefix matching, by one hash lookup for each prefix length in use: a server's many host routes cost one.
class RouteTable {
public:
    /// Returns the peer that had the network before, if any.
    Peer::Channel* add(const Network& network, Peer::Channel& owner);
    /// Does nothing if the network is another's.
    void remove(const Network& network, const Peer::Channel& owner);
    /// Whether this very network has a route.
    [[nodiscard]] bool contains(const Network& network) const;
    [[nodiscard]] Peer::Channel* find(const IpAddress& address) const;

private:
    using Bits = std::pair<std::uint64_t, std::uint64_t>;
    struct Hash {
        std::size_t operator()(const Bits& bits) const noexcept;
    };
    /// By prefix length, longest first.
    using Routes = std::map<int, std::unordered_map<Bits, Peer::Channel*, Hash>, std::greater<>>;

    static Bits leading_bits(const IpAddress& address, int prefix);

    std::array<Routes, 2> by_family_;
};

}  // namespace vpn
