#pragma once

#include <variant>

#include "core/server/shared_state.hpp"

namespace vpn {

struct Refusal {
    std::string reason;         ///< for our log
    std::string for_client;     ///< follows AUTH_FAILED; empty gives nothing away
    bool is_our_fault = false;  ///< no verdict was reached, so the client is told to try again
};

/// What a token is tied to, beside the user: the certificate's name, and under `totp` all that the login had to prove.
std::string token_holder(const ServerConfig& server, const ClientInfo& client, bool checks_passwords);

/// Judges what a server can judge by itself of one handshake, and leaves the rest as a question for Admission.
/// At the first handshake it fills in who `client` is; at later ones it insists on the same.
std::variant<Refusal, server::CheckIdentity> judge_handshake(ServerState& state,
                                                             const std::shared_ptr<ClientInfo>& client, bool first,
                                                             const crypto::PeerIdentity& identity, const Login& login,
                                                             UnixTime now);

}  // namespace vpn
