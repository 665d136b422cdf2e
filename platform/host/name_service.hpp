#pragma once

#include <string>
#include <vector>

#include "core/base/address.hpp"
#include "platform/fd.hpp"

/// The helper's part in answering a server's clients' DNS queries.
namespace vpn::platform {

/// See request::OpenNameSockets.
std::vector<Fd> open_name_sockets(const std::string& device, const IpAddress& address);

/// Whom the C library would ask, given this resolv.conf: the first three servers, or else the loopback.
std::vector<Endpoint> listed_name_servers(std::string_view text);

}  // namespace vpn::platform
