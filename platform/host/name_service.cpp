#include "platform/host/name_service.hpp"

#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "platform/host/other_firewalls.hpp"
#include "platform/host/resolv_conf.hpp"
#include "platform/net/sockets.hpp"

namespace vpn::platform {
namespace {

constexpr std::uint16_t name_service_port = 53;

}  // namespace

std::vector<Fd> open_name_sockets(const std::string& device, const IpAddress& address) {
    if (device.empty()) throw Error{"the tunnel has no device to answer DNS queries on", ""};
    std::vector<Fd> sockets;
    for (const Transport transport : {Transport::udp, Transport::tcp}) {
        sockets.push_back(make_device_listener(transport, {address, name_service_port}, device));
    }
    for (const std::string& each : obstacles_to_queries(device, address)) log::warning("{}", each);
    return sockets;
}

std::vector<Endpoint> listed_name_servers(std::string_view text) {
    std::vector<Endpoint> servers = name_servers_in(text);
    servers.resize(std::min(servers.size(), most_servers_asked));
    if (servers.empty()) servers.push_back({{Family::v4, {127, 0, 0, 1}}, name_service_port});
    return servers;
}

}  // namespace vpn::platform
