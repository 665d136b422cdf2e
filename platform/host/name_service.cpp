#include "platform/host/name_service.hpp"

#include <net/if.h>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "platform/host/other_firewalls.hpp"
#include "platform/net/sockets.hpp"

namespace vpn::platform {
namespace {

constexpr std::uint16_t name_service_port = 53;
constexpr std::size_t most_listed_name_servers = 3;

}  // namespace

std::vector<Fd> open_name_sockets(const std::string& device, const IpAddress& address) {
    if (device.empty()) throw Error{"the tunnel has no device to answer DNS queries on", ""};
    std::vector<Fd> sockets;
    for (const Transport transport : {Transport::udp, Transport::tcp}) {
        sockets.push_back(make_device_listener(transport, {address, name_service_port}, device));
    }
    warn_of_dns_firewalls(device, address);
    return sockets;
}

std::vector<Endpoint> listed_name_servers(std::string text) {
    std::ranges::replace(text, '\t', ' ');
    std::vector<Endpoint> servers;
    for (const std::string_view line : split(text, '\n')) {
        const auto [keyword, rest] = cut(line, ' ');
        if (keyword != "nameserver" || servers.size() == most_listed_name_servers) continue;
        const auto [host, zone] = cut(cut(trim(rest), ' ').first, '%');
        const std::optional<IpAddress> address = IpAddress::parse(host);
        if (!address) continue;
        const std::uint32_t named = zone.empty() ? 0 : ::if_nametoindex(std::string{zone}.c_str());
        servers.push_back({*address, name_service_port, parse_number<std::uint32_t>(zone).value_or(named)});
    }
    if (servers.empty()) servers.push_back({{Family::v4, {127, 0, 0, 1}}, name_service_port});
    return servers;
}

}  // namespace vpn::platform
