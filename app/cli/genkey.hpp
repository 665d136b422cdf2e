#pragma once

#include <string>
#include <vector>

namespace vpn::app {

/// `--genkey TYPE [FILE]` in all its forms. A file gets mode 0600 and is never overwritten; with none, the key goes to
/// standard output. Throws Error.
void generate_key(const std::vector<std::string>& arguments);

}  // namespace vpn::app
