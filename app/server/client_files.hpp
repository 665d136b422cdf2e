#pragma once

#include <optional>
#include <string>

#include "core/config/client_settings.hpp"

namespace vpn::platform {
class Host;
}

namespace vpn::app {

/// A client's settings: the server's, then its file in client-config-dir or DEFAULT, then what client-connect wrote.
/// Nothing if ccd-exclusive is set and it has no file. Throws Error if a file is unreadable or wrong.
std::optional<ClientSettings> read_client_settings(platform::Host& host, const Config& config, const std::string& name,
                                                   std::string_view connect_output = {});

}  // namespace vpn::app
