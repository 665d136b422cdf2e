#pragma once

#include <optional>
#include <string_view>

#include "core/peering/peering.hpp"

/// Reads a server's text messages. Each function is given what follows the message's first comma.
namespace vpn {

/// AUTH_FAILED: a refusal, a request to try later, a challenge, or a failure to agree on a cipher.
peering::Ended read_refusal(std::string_view text);
/// RESTART: in a leading "[...]", P keeps the password and N moves on to the next remote.
peering::Ended read_restart(std::string_view text);
/// AUTH_PENDING: how long to wait, if it says.
std::optional<Seconds> read_pending_timeout(std::string_view text);
/// INFO_PRE or INFO: nothing if it is only for display.
std::optional<peering::Challenge> read_challenge(std::string_view text);

}  // namespace vpn
