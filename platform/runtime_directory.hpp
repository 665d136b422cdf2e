#pragma once

#include <optional>
#include <string>
#include <vector>

/// Where this user's tunnels in this network namespace keep control sockets and undo records: a subfolder of
/// $VPN_RUNTIME_DIR, else of the first that can be written of /run/vpn (for root), $XDG_RUNTIME_DIR/vpn, /tmp/vpn-UID
/// and /dev/shm/vpn-UID.
namespace vpn::platform {

/// Its path alone. Believe nothing in it before one of the next two has vouched for it.
std::string runtime_directory();
/// Nothing if it does not exist. Throws Error if another user could have put something there.
std::optional<std::string> find_runtime_directory();
/// The same, but creates it, private to this user.
std::string make_runtime_directory();
/// All that exist and are this user's alone, since a tunnel may have been able to write to other places than we are.
std::vector<std::string> find_runtime_directories();

}  // namespace vpn::platform
