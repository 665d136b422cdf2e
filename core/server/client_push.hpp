#pragma once

#include "core/config/client_settings.hpp"
#include "core/peering/push_messages.hpp"
#include "core/peering/terms.hpp"
#include "core/server/events.hpp"

namespace vpn {

/// Under `compress migrate`, the stub framing for a client that is set up to compress; otherwise nothing.
std::optional<Framing> migrated_framing(const Config& config, const Offer& offer);

/// Everything that a client is pushed: the configured options, its addresses, and the terms that it can understand.
PushedOptions options_to_push(const Config& config, const ClientSettings& settings, const ClientInfo& client,
                              const Offer& offer, const Terms& terms);

}  // namespace vpn
