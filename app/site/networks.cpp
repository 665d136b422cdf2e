#include "app/site/networks.hpp"

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/config/push.hpp"

namespace vpn::app {

ConfigError bad_site_flag(std::string_view flag, std::string_view value, std::string_view problem,
                          std::string_view fix) {
    return {flag, fmt::format("'{}' {}", printable(value), problem), fix};
}

Network network_flag(std::string_view flag, const std::string& text) {
    const std::optional<Network> network = Network::parse(text);
    if (!network) throw bad_site_flag(flag, text, "is not a network", "write it like 192.168.1.0/24");
    if (*network != network->base())
        throw bad_site_flag(flag, text, "has host bits set", fmt::format("use {}", network->base()));
    return *network;
}

void refuse_reserved(std::string_view flag, const Network& network) {
    const std::uint8_t first = network.address.octets[0];
    if (first != 0 && (network.address.is_v4() ? first != 127 && first < 224 : first < 0xfe)) return;
    throw bad_site_flag(flag, network.to_string(), "is reserved", "use a private one, like 10.8.0.0/24 or fd00:8::/64");
}

std::string branches_text(const std::vector<Branch>& branches) {
    std::string text = "# The routes to branch offices. 'vpn client' writes this file afresh, so do not edit it.\n";
    for (const auto& [client, subnet] : branches)
        text += fmt::format("{0}  # {1}\npush \"{0}\"\n", route_option(subnet), client);
    return text;
}

}  // namespace vpn::app
