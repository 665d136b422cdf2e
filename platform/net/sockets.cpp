#include "platform/net/sockets.hpp"

#include <sys/stat.h>
#include <sys/un.h>

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "platform/files.hpp"
#include "platform/io/buffers.hpp"
#include "platform/socket_address.hpp"

namespace vpn::platform {
namespace {

bool set_socket_number(const Fd& socket, int level, int option, std::uint32_t value) {
    return ::setsockopt(socket.get(), level, option, &value, sizeof value) == 0;
}

Error bind_error(const SocketRequest& request, int error) {
    const std::string action =
        fmt::format("bind {} port {}{}", request.transport == Transport::udp ? "UDP" : "TCP", request.local.port,
                    request.local.address.is_unspecified() ? "" : " on " + request.local.address.to_string());
    if (error == EADDRINUSE) {
        return Error{fmt::format("cannot {}: it is in use", action),
                     request.for_tunnel ? "stop the program that has it, or choose another with --port"
                                        : "stop the program that has it, or choose another"};
    }
    if (error == EADDRNOTAVAIL) return os_error(action, error, "name an address that this host has");
    return os_error(action, error, error == EACCES ? "run with sudo, or choose a port above 1023" : "");
}

void route_socket(const Fd& socket, const SocketRouting& routing) {
    if (routing.mark != 0 && !set_socket_number(socket, SOL_SOCKET, SO_MARK, routing.mark)) {
        throw os_error("mark the socket", errno, "run with sudo, or grant CAP_NET_ADMIN");
    }
    const auto length = static_cast<socklen_t>(routing.device.size());
    if (length > 0 && ::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, routing.device.data(), length) != 0) {
        throw os_error("bind to the interface " + routing.device, errno, errno == ENODEV ? "check --bind-dev" : "");
    }
}

Fd make_one_socket(SocketRequest request, const SocketRouting& routing, bool share_port) {
    const int type = (request.transport == Transport::udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK | SOCK_CLOEXEC;
    Fd socket{::socket(address_family(request.local.address.family), type, 0)};
    if (!socket && errno == EAFNOSUPPORT && request.dual_stack && request.local.address.is_unspecified()) {
        request.local.address = IpAddress{Family::v4};
        socket = Fd{::socket(AF_INET, type, 0)};
    }
    if (!socket) throw os_error("open a socket");

    if (!request.local.address.is_v4()) set_socket_number(socket, IPPROTO_IPV6, IPV6_V6ONLY, !request.dual_stack);
    if (request.transport == Transport::tcp) set_socket_number(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    if (share_port) set_socket_number(socket, SOL_SOCKET, SO_REUSEPORT, 1);
    if (request.for_tunnel) {
        route_socket(socket, routing);
        size_socket_buffers(socket.get(), request.transport);
    }

    const SocketAddress local{request.local};
    const bool binds = request.local.port != 0 || !request.local.address.is_unspecified() || request.count > 1;
    const auto bind = [&] { return ::bind(socket.get(), local.get(), local.size()) == 0 ? 0 : errno; };
    int error = binds ? bind() : 0;
    // Metrics and management may listen on the tunnel's address, which comes later.
    if (error == EADDRNOTAVAIL && !request.for_tunnel && set_socket_number(socket, IPPROTO_IP, IP_FREEBIND, 1)) {
        log::info("port {} will open once this host has the address {}", request.local.port, request.local.address);
        error = bind();
    }
    if (error != 0) throw bind_error(request, error);
    if (request.listen && ::listen(socket.get(), SOMAXCONN) != 0) throw bind_error(request, errno);
    return socket;
}

Fd make_unix_socket() {
    Fd socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    if (!socket) throw os_error("open a socket");
    return socket;
}

void remove_dead_socket(const sockaddr_un& address) {
    struct stat status {};
    if (::lstat(address.sun_path, &status) != 0 || !S_ISSOCK(status.st_mode)) return;
    const Fd probe = make_unix_socket();
    if (::connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 || errno == EAGAIN) {
        throw Error{fmt::format("cannot listen on {}: a running program has it", address.sun_path),
                    "stop that one, or choose another name"};
    }
    if (errno == ECONNREFUSED) remove_file(address.sun_path);
}

}  // namespace

std::vector<Fd> make_sockets(const SocketRequest& request, const SocketRouting& routing) {
    // A group would silently join another server's on the same port, so a lone socket goes first to find that out.
    std::vector<Fd> sockets;
    sockets.push_back(make_one_socket(request, routing, false));
    if (request.count == 1) return sockets;

    SocketRequest member = request;
    member.local.port = local_endpoint(sockets.front().get()).port;
    sockets.clear();
    for (int i = 0; i < request.count; ++i) sockets.push_back(make_one_socket(member, routing, true));
    return sockets;
}

Fd make_device_listener(Transport transport, const Endpoint& local, const std::string& device) {
    const bool tcp = transport == Transport::tcp;
    Fd socket{::socket(address_family(local.address.family),
                       (tcp ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    if (!socket) throw os_error("open a socket");
    route_socket(socket, {.device = device});
    set_socket_number(socket, IPPROTO_IP, IP_FREEBIND, 1);
    if (tcp) set_socket_number(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    const SocketAddress address{local};
    if (::bind(socket.get(), address.get(), address.size()) != 0 || (tcp && ::listen(socket.get(), SOMAXCONN) != 0)) {
        const int error = errno;
        throw os_error(
            fmt::format("bind {} port {} on {}", tcp ? "TCP" : "UDP", local.port, local.address), error,
            error == EACCES ? "grant CAP_NET_BIND_SERVICE" : "keep the program that has it off that address");
    }
    return socket;
}

Fd make_unix_listener(const std::string& path, bool world_writable) {
    sockaddr_un address{AF_UNIX};
    if (path.size() >= sizeof address.sun_path) {
        throw os_error("listen on " + path, ENAMETOOLONG, "choose a path of at most 107 bytes");
    }
    path.copy(address.sun_path, path.size());
    // Only a check: bound through a descriptor, it would not have the name by which cleaners of /tmp know to spare it.
    follow_safe_link(folder_of(path));
    remove_dead_socket(address);

    Fd socket = make_unix_socket();
    const mode_t usual_mask = ::umask(world_writable ? 0111 : 0177);
    const bool bound = ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
    ::umask(usual_mask);
    if (!bound || ::listen(socket.get(), SOMAXCONN) != 0) {
        throw os_error("listen on " + path, errno == EADDRINUSE ? EEXIST : errno);
    }
    return socket;
}

}  // namespace vpn::platform
