#pragma once

#include "core/base/address.hpp"

namespace vpn::platform {

/// The largest IP packet that the kernel believes will get from this socket to the destination, or 0 if it cannot
/// tell. It is what IP_MTU would say, had the socket been connected.
std::size_t path_mtu(int socket, const IpAddress& destination);

}  // namespace vpn::platform
