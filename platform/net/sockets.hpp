#pragma once

#include <string>
#include <vector>

#include "platform/fd.hpp"
#include "platform/host/settings.hpp"

namespace vpn::platform {

/// How a tunnel's own packets find their way out.
struct SocketRouting {
    std::uint32_t mark = 0;
    std::string device;
};

/// See Host::open_sockets.
std::vector<Fd> make_sockets(const SocketRequest& request, const SocketRouting& routing);
/// See Host::listen_unix.
Fd make_unix_listener(const std::string& path, bool world_writable);

}  // namespace vpn::platform
