#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/config/load.hpp"

namespace vpn::test {

/// Files by their path, which is relative to /work unless it starts with a slash.
using Files = std::map<std::string, std::string>;

/// Loads flags, split like a line of a file. Any file under /work/keys exists, and holds its own name.
Config config_from_flags(std::string_view flags, const Files& files = {}, const FaultHandler& on_fault = {});
/// Loads the text as the file test.conf.
Config config_from_text(std::string_view text, Files files = {}, const FaultHandler& on_fault = {});

}  // namespace vpn::test
