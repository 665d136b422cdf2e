#include "app/tunnel/dial/local_route.hpp"

#include "platform/host/host.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app {

bool connect_udp(const platform::Fd& socket, const Endpoint& remote) {
    const platform::SocketAddress address{remote};
    return ::connect(socket.get(), address.get(), address.size()) == 0;
}

Endpoint local_endpoint(const platform::Fd& socket) {
    platform::SocketAddress address;
    socklen_t size = address.size();
    return ::getsockname(socket.get(), address.get(), &size) == 0 ? address.endpoint() : Endpoint{};
}

std::optional<IpAddress> source_address_for(platform::Host& host, const Endpoint& remote) {
    // Only a socket from the helper has the mark that takes it around the tunnel.
    const std::vector<platform::Fd> sockets = host.open_sockets({.local = {IpAddress{remote.address.family}}});
    if (!connect_udp(sockets.at(0), remote)) return std::nullopt;
    return local_endpoint(sockets.at(0)).address;
}

}  // namespace vpn::app
