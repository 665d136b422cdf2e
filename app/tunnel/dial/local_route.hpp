#pragma once

#include <optional>

#include "core/base/address.hpp"
#include "platform/fd.hpp"

namespace vpn::platform {
class Host;
}

namespace vpn::app {

/// Sends nothing. False, with errno set, if there is no route.
bool connect_udp(const platform::Fd& socket, const Endpoint& remote);
Endpoint local_endpoint(const platform::Fd& socket);
/// The address from which the tunnel's own packets would now leave for `remote`; nothing if there is no route.
/// Throws Error if there can be no such socket: the kernel lacks the family, or the `bind-dev` device is gone.
std::optional<IpAddress> source_address_for(platform::Host& host, const Endpoint& remote);

}  // namespace vpn::app
