#pragma once

#include <optional>
#include <string>

/// Where this user's tunnels in this network namespace keep control sockets and undo records: a subfolder of
/// $VPN_RUNTIME_DIR, else of /run/vpn, else (without root) of $XDG_RUNTIME_DIR/vpn or /tmp/vpn-UID.
namespace vpn::platform {

/// Its path alone. Believe nothing in it before one of the next two has vouched for it.
std::string runtime_directory();
/// Nothing if it does not exist. Throws Error if another user could have put something there.
std::optional<std::string> find_runtime_directory();
/// The same, but creates it, private to this user.
std::string make_runtime_directory();

}  // namespace vpn::platform
