#pragma once

#include "core/server/events.hpp"
#include "platform/host/script.hpp"

/// What a server's scripts are told of a client, in OpenVPN's variables.
namespace vpn::app {

/// Who it claims to be, and where it is.
void describe_stranger(platform::Environment& out, const ClientInfo& client);
void describe_token(platform::Environment& out, const Tokens::Verdict& token);
/// The same once it has authenticated, with its addresses.
void describe_client(platform::Environment& out, const ClientInfo& client);
void describe_totals(platform::Environment& out, const ClientInfo& client, const Traffic& traffic);

}  // namespace vpn::app
