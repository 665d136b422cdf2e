#include "core/base/address.hpp"

#include <arpa/inet.h>

#include <bit>

#include "core/base/format.hpp"
#include "core/base/text.hpp"

namespace vpn {

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
    if (text.find('\0') != std::string_view::npos) return std::nullopt;
    IpAddress address{text.find(':') == std::string_view::npos ? Family::v4 : Family::v6};
    if (inet_pton(address.is_v4() ? AF_INET : AF_INET6, std::string{text}.c_str(), address.octets.data()) != 1) {
        return std::nullopt;
    }
    return address;
}

IpAddress IpAddress::netmask(Family family, int prefix) {
    return Network{IpAddress{family}, 0}.last().masked(prefix);
}

IpAddress IpAddress::masked(int prefix) const {
    IpAddress result = *this;
    for (std::uint8_t& octet : result.octets) {
        octet &= static_cast<std::uint8_t>(0xff00 >> std::clamp(prefix, 0, 8));
        prefix -= 8;
    }
    return result;
}

std::optional<int> IpAddress::prefix_length() const {
    int ones = 0;
    for (const std::uint8_t octet : octets) ones += std::popcount(octet);
    return *this == netmask(family, ones) ? std::optional{ones} : std::nullopt;
}

IpAddress IpAddress::plus(std::int64_t offset) const {
    IpAddress result = *this;
    for (std::size_t i = bytes().size(); i-- > 0;) {
        const std::int64_t sum = octets[i] + (offset & 0xff);
        result.octets[i] = static_cast<std::uint8_t>(sum);
        offset = (offset >> 8) + (sum >> 8);
    }
    return result;
}

std::string IpAddress::to_string() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return inet_ntop(is_v4() ? AF_INET : AF_INET6, octets.data(), text.data(), text.size());
}

std::optional<Network> Network::parse(std::string_view text) {
    const auto [address_text, prefix_text] = cut(text, '/');
    const auto address = IpAddress::parse(address_text);
    if (!address) return std::nullopt;
    if (address_text == text) return host(*address);
    const auto prefix = parse_number<std::uint8_t>(prefix_text);
    if (!prefix || *prefix > address->bits()) return std::nullopt;
    return Network{*address, *prefix};
}

IpAddress Network::last() const {
    IpAddress result = address;
    for (int i = 0; i < address.bits() / 8; ++i) {
        result.octets[i] |= static_cast<std::uint8_t>(0xff >> std::clamp(prefix - 8 * i, 0, 8));
    }
    return result;
}

std::string Network::to_string() const {
    return fmt::format("{}/{}", address, prefix);
}

std::optional<Endpoint> Endpoint::parse(std::string_view text) {
    const std::size_t colon = text.rfind(':');
    if (colon == std::string_view::npos) return std::nullopt;
    const std::string_view host = text.substr(0, colon);
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    const auto address = IpAddress::parse(bracketed ? host.substr(1, host.size() - 2) : host);
    const auto port = parse_number<std::uint16_t>(text.substr(colon + 1));
    if (!address || !port || bracketed == address->is_v4()) return std::nullopt;
    return Endpoint{*address, *port};
}

std::string Endpoint::to_string() const {
    return address.is_v4() ? fmt::format("{}:{}", address, port) : fmt::format("[{}]:{}", address, port);
}

}  // namespace vpn
