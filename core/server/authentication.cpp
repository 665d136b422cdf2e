#include "core/server/authentication.hpp"

#include "core/base/text.hpp"
#include "core/config/client_settings.hpp"
#include "core/control/session.hpp"
#include "crypto/tls/context.hpp"

namespace vpn {
namespace {

constexpr std::size_t max_password_size = 4096;

/// A line break would let a client write lines of its own into a script's password file.
bool is_plain_login(const Login& login) {
    return login.user.size() <= max_user_size && without_control_characters(login.user) == login.user &&
           login.password.size() <= max_password_size && login.password.find_first_of("\r\n") == std::string::npos;
}

}  // namespace

std::variant<Refusal, server::CheckIdentity> judge_handshake(ServerState& state,
                                                             const std::shared_ptr<ClientInfo>& client, bool first,
                                                             const crypto::PeerIdentity& identity, const Login& login,
                                                             UnixTime now) {
    const Config& config = *state.config;
    const bool checks_passwords = config.scripts.has(Hook::user_pass_verify);
    if (checks_passwords && !is_plain_login(login)) {
        return Refusal{"its user name or password is too long or holds control characters"};
    }
    // A name that nothing has checked must not pick a client's file or displace another client.
    std::string user = checks_passwords ? login.user : "";
    if (!first && user == client->first_user) user = client->user;
    server::CheckIdentity question{client};
    if (checks_passwords && state.tokens && config.server.tokens) {
        question.token = state.tokens->check({user, login.password}, identity.common_name(), now);
        // Clients send a token only with a name, so single sign-on pushes them one that nobody has vouched for.
        if (question.token->is_nameless) user.clear();
    }
    if (first) {
        client->identity = identity;
        client->user = client->first_user = user;
        client->name = identity.common_name();
    }
    if (!same_certificate(client->identity, identity)) return Refusal{"it changed its certificate in mid-session"};
    if (checks_passwords && client->user != user) return Refusal{"it changed its user name in mid-session"};
    // The list may have changed since the certificate was verified.
    if (state.keys->tls->is_revoked(identity)) return Refusal{"its certificate is revoked"};

    if (!checks_passwords) return question;
    if (user.empty() && !config.server.password_optional) {
        return Refusal{"it sent no user name and password; add auth-user-pass to its profile",
                       "a user name and password are needed; add auth-user-pass"};
    }
    question.password = login.password;
    if (!question.token || config.server.tokens.value().external_auth) return question;
    if (user.empty() && question.token->state != Tokens::State::absent) return Refusal{"its token names no user"};
    switch (question.token->state) {
        case Tokens::State::expired: return Refusal{"its token has expired", "SESSION: token expired"};
        case Tokens::State::invalid: return Refusal{"its token is not one of ours"};
        case Tokens::State::valid: question.password.reset(); break;
        case Tokens::State::absent: break;
    }
    return question;
}

}  // namespace vpn
