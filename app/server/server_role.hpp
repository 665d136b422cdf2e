#pragma once

#include <memory>

#include "app/tunnel/context.hpp"

namespace vpn::app {

/// The TLS server, of many clients or of one point-to-point peer.
std::unique_ptr<TunnelRole> make_server_role(TunnelContext& context);

}  // namespace vpn::app
