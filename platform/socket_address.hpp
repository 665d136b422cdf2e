#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "core/base/address.hpp"

namespace vpn::platform {

inline int address_family(Family family) {
    return family == Family::v4 ? AF_INET : AF_INET6;
}

/// An Endpoint as the kernel takes and gives it.
class SocketAddress {
public:
    SocketAddress() = default;
    /// For a socket of `socket_family`: on an IPv6 socket, an IPv4 endpoint becomes ::ffff:a.b.c.d.
    SocketAddress(const Endpoint& endpoint, Family socket_family);
    explicit SocketAddress(const Endpoint& endpoint) : SocketAddress{endpoint, endpoint.address.family} {}

    /// ::ffff:a.b.c.d comes back as plain IPv4.
    [[nodiscard]] Endpoint endpoint() const;
    sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage_); }
    [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
    /// For a default-constructed address, the room that the kernel may fill.
    [[nodiscard]] socklen_t size() const {
        return storage_.sin6_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    }

private:
    sockaddr_in6 storage_{};
};

in6_addr to_in6_addr(const IpAddress& address);
IpAddress from_in6_addr(const in6_addr& address);

/// Sends nothing. False, with errno set, if there is no route.
bool connect_udp(int socket, const Endpoint& remote);
Endpoint local_endpoint(int socket);
/// Unspecified if the connection has been reset already.
Endpoint remote_endpoint(int socket);

}  // namespace vpn::platform
