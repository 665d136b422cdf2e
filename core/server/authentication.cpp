#include "core/server/authentication.hpp"

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/config/client_settings.hpp"
#include "core/control/session.hpp"
#include "core/server/one_time_codes.hpp"

namespace vpn {
namespace {

constexpr std::size_t max_password_size = 4096;

/// A line break would let a client write lines of its own into a script's password file.
bool is_plain_login(const Login& login) {
    return login.user.size() <= max_user_size && without_control_characters(login.user) == login.user &&
           login.password.size() <= max_password_size &&
           login.password.find_first_of(std::string_view{"\r\n\0", 3}) == std::string::npos;
}

/// For a client with `totp`: leaves in the question its code, and the password without the code.
std::optional<Refusal> separate_code(server::CheckIdentity& question, Login login) {
    const bool checks_passwords = question.password.has_value();
    question.code = take_code(login.password, checks_passwords);
    if (!question.code || !is_plain_login(login)) return ask_for_code(login.user, checks_passwords);
    if (checks_passwords) question.password = login.password;
    return std::nullopt;
}

}  // namespace

std::string token_holder(const ServerConfig& server, const ClientInfo& client, bool checks_passwords) {
    std::string holder{client.identity.common_name()};
    if (client.totp) holder += fmt::format("\n{}\n{}", client.totp->fingerprint(), checks_passwords);
    // A token serves only rekeys where a new session would have other rules: a name from override-username would pick
    // another file, and management would not be asked for its directives.
    const bool user_picks_file = server.username_as_common_name && !server.client_config_dir.empty();
    const bool changes_file = user_picks_file && !client.user.empty() && client.user != client.name;
    const bool loses_directives = client.has_login_directives && server.tokens && !server.tokens->external_auth;
    if (changes_file || loses_directives) holder += "\n" + client.name;
    return holder;
}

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
    if (first) {
        client->identity = identity;
        client->name = identity.common_name();
        try {
            const bool by_user = config.server.username_as_common_name && !user.empty();
            if (state.find_totp) client->totp = state.find_totp(by_user ? user : client->name);
        } catch (const Error& error) {
            return Refusal{.reason = error.what(), .is_our_fault = true};
        }
    }
    if (client->totp || (checks_passwords && config.server.tokens)) {
        question.token = state.tokens.value().check({checks_passwords ? user : "", login.password},
                                                    token_holder(config.server, *client, checks_passwords), now);
        // Clients send a token only with a name, so single sign-on pushes them one that nobody has vouched for.
        if (question.token->is_nameless) user.clear();
    }
    if (first) client->user = client->first_user = user;
    if (!same_certificate(client->identity, identity)) return Refusal{"it changed its certificate in mid-session"};
    if (checks_passwords && client->user != user) return Refusal{"it changed its user name in mid-session"};

    if (checks_passwords) question.password = login.password;
    if (client->totp && question.token.value().state == Tokens::State::absent) {
        if (auto refusal = separate_code(question, login)) return *refusal;
    }
    if (checks_passwords && user.empty() && !config.server.password_optional) {
        return Refusal{"it sent no user name and password; add auth-user-pass to its profile",
                       "a user name and password are needed; add auth-user-pass"};
    }
    if (!question.token || question.token->state == Tokens::State::absent) return question;
    const bool is_judged_outside = checks_passwords && config.server.tokens && config.server.tokens->external_auth;
    // Whoever judges there knows nothing of codes, and might take a bad token as the start of a new login.
    if (is_judged_outside && (!client->totp || question.token->state == Tokens::State::valid)) return question;
    if (checks_passwords && user.empty() && !client->totp) return Refusal{"its token names no user"};
    if (question.token->state == Tokens::State::invalid) return Refusal{"its token is not ours, or only for rekeys"};
    if (question.token->state == Tokens::State::expired) {
        return Refusal{"its token has expired", "SESSION: token expired"};
    }
    // A session begun with a token would lack the directives that came with management's verdict.
    if (first && config.scripts.management_judges && !config.server.tokens) {
        return Refusal{"management must judge each new session; add auth-gen-token external-auth to spare it a code",
                       "SESSION: log in again"};
    }
    question.password.reset();
    return question;
}

}  // namespace vpn
