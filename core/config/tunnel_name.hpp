#pragma once

#include <string>
#include <string_view>

namespace vpn {

/// The name that a tunnel takes for this text: at most 32 letters, digits, dots, hyphens and underscores, since it goes
/// into the names of files and firewall tables. Empty only for an empty text.
std::string tunnel_name_for(std::string_view text);
/// "work" for /etc/vpn/work.ovpn, and empty for stdin.
std::string tunnel_name_for_file(std::string_view path);
/// Whether a user who types `word` means the tunnel of this name.
bool means_tunnel(std::string_view word, std::string_view name);

}  // namespace vpn
