#pragma once

#include <string_view>

#include "platform/fd.hpp"

namespace vpn::app {

/// `type` is SOCK_STREAM or SOCK_DGRAM. Throws Error.
platform::Fd open_unix_socket(int type);

/// A leading '@' names an abstract socket. False, with errno set, if it fails.
bool connect_unix(int socket, std::string_view path);

}  // namespace vpn::app
