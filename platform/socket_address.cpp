#include "platform/socket_address.hpp"

#include <cstring>

namespace vpn::platform {

in6_addr to_in6_addr(const IpAddress& address) {
    in6_addr result{};
    if (address.is_v4()) result.s6_addr[10] = result.s6_addr[11] = 0xff;
    const Bytes bytes = address.bytes();
    std::copy_backward(bytes.begin(), bytes.end(), std::end(result.s6_addr));
    return result;
}

IpAddress from_in6_addr(const in6_addr& address) {
    return IpAddress::from_bytes(Bytes{address.s6_addr}.last(IN6_IS_ADDR_V4MAPPED(&address) ? 4 : 16));
}

SocketAddress::SocketAddress(const Endpoint& endpoint, Family socket_family) {
    if (socket_family == Family::v6) {
        storage_ = {AF_INET6, htons(endpoint.port), 0, to_in6_addr(endpoint.address), endpoint.scope};
        return;
    }
    const sockaddr_in v4{AF_INET, htons(endpoint.port), {htonl(load32(endpoint.address.octets.data()))}};
    std::memcpy(&storage_, &v4, sizeof v4);
}

Endpoint SocketAddress::endpoint() const {
    if (storage_.sin6_family == AF_INET6) {
        return {from_in6_addr(storage_.sin6_addr), ntohs(storage_.sin6_port), storage_.sin6_scope_id};
    }
    sockaddr_in v4{};
    std::memcpy(&v4, &storage_, sizeof v4);
    Endpoint result{.port = ntohs(v4.sin_port)};
    store32(result.address.octets.data(), ntohl(v4.sin_addr.s_addr));
    return result;
}

bool connect_udp(int socket, const Endpoint& remote) {
    const SocketAddress address{remote};
    return ::connect(socket, address.get(), address.size()) == 0;
}

Endpoint local_endpoint(int socket) {
    SocketAddress address;
    socklen_t size = address.size();
    return ::getsockname(socket, address.get(), &size) == 0 ? address.endpoint() : Endpoint{};
}

Endpoint remote_endpoint(int socket) {
    SocketAddress address;
    socklen_t size = address.size();
    return ::getpeername(socket, address.get(), &size) == 0 ? address.endpoint() : Endpoint{};
}

}  // namespace vpn::platform
