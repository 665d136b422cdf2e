#pragma once

#include <array>
#include <compare>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/bytes.hpp"

namespace vpn {

enum class Family : std::uint8_t { v4, v6 };
enum class Transport : std::uint8_t { udp, tcp };

struct IpAddress {
    Family family = Family::v4;
    std::array<std::uint8_t, 16> octets{};  ///< IPv4 uses the first four; the rest stay zero

    static std::optional<IpAddress> parse(std::string_view text);
    /// From 4 or 16 bytes in network order.
    static IpAddress from_bytes(Bytes bytes) {
        IpAddress address{bytes.size() == 4 ? Family::v4 : Family::v6};
        std::copy_n(bytes.begin(), bytes.size() == 4 ? 4 : 16, address.octets.begin());
        return address;
    }
    static IpAddress netmask(Family family, int prefix);

    [[nodiscard]] bool is_v4() const { return family == Family::v4; }
    [[nodiscard]] int bits() const { return is_v4() ? 32 : 128; }
    [[nodiscard]] Bytes bytes() const { return Bytes{octets}.first(is_v4() ? 4 : 16); }
    [[nodiscard]] bool is_unspecified() const { return octets == decltype(octets){}; }
    /// The address with all but its first `prefix` bits cleared.
    [[nodiscard]] IpAddress masked(int prefix) const;
    /// Read as a netmask: its prefix length, or nothing if the ones are not contiguous.
    [[nodiscard]] std::optional<int> prefix_length() const;
    /// The address `offset` places further on (or back), wrapping at the ends.
    [[nodiscard]] IpAddress plus(std::int64_t offset) const;
    [[nodiscard]] std::string to_string() const;

    friend auto operator<=>(const IpAddress&, const IpAddress&) = default;
};

/// An address with a prefix length. Host bits may be set, as in an interface's address.
struct Network {
    IpAddress address;
    int prefix = 0;

    /// "10.0.0.0/8" or "fd00::/64"; a bare address is a single host.
    static std::optional<Network> parse(std::string_view text);
    static Network host(const IpAddress& only) { return {only, only.bits()}; }

    [[nodiscard]] Network base() const { return {address.masked(prefix), prefix}; }
    [[nodiscard]] IpAddress last() const;
    [[nodiscard]] bool contains(const IpAddress& other) const { return other.masked(prefix) == address.masked(prefix); }
    [[nodiscard]] bool covers(const Network& inner) const { return prefix <= inner.prefix && contains(inner.address); }
    [[nodiscard]] std::string to_string() const;

    friend auto operator<=>(const Network&, const Network&) = default;
};

/// `ifconfig A NETMASK` gives A/prefix and no peer; `ifconfig A B` gives A/32 and the peer B.
/// `ifconfig-ipv6 A/N B` gives both.
struct InterfaceAddress {
    Network local;
    std::optional<IpAddress> peer;

    friend auto operator<=>(const InterfaceAddress&, const InterfaceAddress&) = default;
};

using MacAddress = std::array<std::uint8_t, 6>;

struct Endpoint {
    IpAddress address;
    std::uint16_t port = 0;
    std::uint32_t scope = 0;  ///< the interface of a link-local IPv6 address

    /// "192.0.2.1:1194" or "[2001:db8::1]:1194".
    static std::optional<Endpoint> parse(std::string_view text);
    [[nodiscard]] std::string to_string() const;

    friend auto operator<=>(const Endpoint&, const Endpoint&) = default;
};

}  // namespace vpn
