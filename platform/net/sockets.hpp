#pragma once

#include <string>
#include <vector>

#include "core/base/host.hpp"
#include "platform/fd.hpp"

namespace vpn::platform {

/// How a tunnel's own packets find their way out.
struct SocketRouting {
    std::uint32_t mark = 0;
    std::string device;
};

/// See request::OpenSockets.
std::vector<Fd> make_sockets(const SocketRequest& request, const SocketRouting& routing);
/// A server's socket that hears only what arrives on `device`. The address need not be there yet.
Fd make_device_listener(Transport transport, const Endpoint& local, const std::string& device);
/// See request::ListenUnix.
Fd make_unix_listener(const std::string& path, bool world_writable);

}  // namespace vpn::platform
