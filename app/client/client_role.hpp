#pragma once

#include <memory>

#include "app/tunnel/context.hpp"

namespace vpn::app {

/// The end of a tunnel that has one peer and is no TLS server: a client, a point-to-point TLS client, or either end
/// of a static-key tunnel.
std::unique_ptr<TunnelRole> make_client_role(TunnelContext& context);

}  // namespace vpn::app
