#pragma once

#include <string_view>

/// The flags that only print. Each throws Error if it cannot.
namespace vpn::app {

/// The topic is empty, a directive's name, "all", "flags" or "markdown".
void print_help(std::string_view topic);
void print_version();
void print_ciphers();
void print_digests();

/// Writes to standard output, and does not let a full disk pass.
void print(std::string_view text);

}  // namespace vpn::app
