#pragma once

#include <string>
#include <string_view>

namespace vpn {

/// The name that a tunnel takes for this text: at most 32 letters, digits, dots, hyphens and underscores, since it goes
/// into the names of files and firewall tables. Empty only for an empty text.
std::string tunnel_name_for(std::string_view text);

}  // namespace vpn
