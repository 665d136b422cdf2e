#include "app/tunnel/prompt/prompter.hpp"

#include <set>

#include "app/ops/operations.hpp"
#include "core/base/error.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/client/challenge.hpp"

namespace vpn::app {
namespace {

/// A typed password is used again only for the same servers and user, and only while it may be kept.
std::string whom_login_is_for(const Config& config) {
    const CredentialsConfig& settings = config.credentials;
    std::set<std::string> parts{settings.cache ? "kept" : "not kept", settings.login.value_or(Login{}).user};
    for (const ConnectionConfig& remote : config.connections)
        parts.insert(fmt::format("{} {}", remote.host, remote.port));
    return join({parts.begin(), parts.end()}, "\n");
}

}  // namespace

bool Prompter::can_ask() const {
    return operations_.asks_for_passwords() || terminal_.is_present();
}

void Prompter::ask_passphrase(AnswerHandler handler) {
    if (operations_.asks_for_passwords()) {
        return ask_management({.realm = PasswordRequest::Realm::private_key},
                              [handler](Login login) { handler(std::move(login.password)); });
    }
    require_terminal("the private key's passphrase", "name a file that holds it with --askpass FILE");
    terminal_.ask("Enter Private Key Password:", false, std::move(handler));
}

void Prompter::ask_login(const Login& known, const Config& config, LoginHandler handler) {
    const CredentialsConfig& settings = config.credentials;
    const std::optional<StaticChallenge>& challenge = settings.static_challenge;
    if (operations_.asks_for_passwords()) {
        return ask_management(
            {PasswordRequest::Realm::auth, challenge ? challenge->prompt : "", challenge && challenge->echo},
            std::move(handler));
    }
    const std::string asker = whom_login_is_for(config);
    if (const Login* earlier = remembered(asker); earlier != nullptr && !challenge) return handler(*earlier);
    if (known.password.empty()) {
        require_terminal("the user name and password",
                         "put them on two lines of a file, and use --auth-user-pass FILE");
    }
    if (!challenge)
        return type_login("Auth", known, settings.cache ? remembering(asker, std::move(handler)) : std::move(handler));
    type_login("Auth", known, [this, challenge, handler](const Login& login) {
        ask_answer(challenge->prompt, challenge->echo, [challenge, handler, login](const crypto::SecretText& answer) {
            handler({login.user, static_challenge_password(*challenge, login.password, answer)});
        });
    });
}

void Prompter::check_login_is_obtainable(const Config& config) const {
    const CredentialsConfig& settings = config.credentials;
    if (!settings.use_password || !settings.auth_token.empty() || can_ask()) return;
    const bool has_password =
        (settings.login && !settings.login->password.empty()) || remembered(whom_login_is_for(config)) != nullptr;
    if (has_password && !settings.static_challenge && !was_challenged_) return;
    throw Error{"this needs a new login, and there is no terminal on which to ask",
                "stop the tunnel and start it again", ExitCode::bad_config};
}

void Prompter::ask_proxy_login(const std::string& proxy, const Login& known, LoginHandler handler) {
    if (operations_.asks_for_passwords()) {
        return ask_management({.realm = PasswordRequest::Realm::http_proxy}, std::move(handler));
    }
    if (const Login* earlier = remembered(proxy)) return handler(*earlier);
    require_terminal("the proxy's user name and password",
                     "put them on two lines of a file, and name it after the port");
    type_login("Proxy", known, remembering(proxy, std::move(handler)));
}

void Prompter::ask_answer(const std::string& question, bool echo, AnswerHandler handler) {
    if (operations_.asks_for_passwords()) {
        return ask_management({PasswordRequest::Realm::challenge, question, echo},
                              [handler](Login login) { handler(std::move(login.password)); });
    }
    require_terminal(fmt::format("the answer to '{}'", question),
                     "start it from one, or use --management-query-passwords");
    was_challenged_ = true;
    terminal_.ask("CHALLENGE: " + question, echo, std::move(handler));
}

void Prompter::cancel() {
    ++question_;
    terminal_.cancel();
}

void Prompter::require_terminal(std::string_view wanted, std::string_view fix) const {
    if (terminal_.is_present()) return;
    throw Error{fmt::format("there is no terminal on which to ask for {}", wanted), fix, ExitCode::bad_config};
}

void Prompter::type_login(std::string_view realm, const Login& known, LoginHandler handler) {
    if (!known.password.empty()) return handler(known);
    const auto type_password = [this, realm, handler](const std::string& user) {
        terminal_.ask(fmt::format("Enter {} Password:", realm), false, [user, handler](crypto::SecretText password) {
            handler({user, std::move(password)});
        });
    };
    if (!known.user.empty()) return type_password(known.user);
    terminal_.ask(fmt::format("Enter {} Username:", realm), true, [type_password](const crypto::SecretText& user) {
        type_password({user.begin(), user.end()});
    });
}

Prompter::LoginHandler Prompter::remembering(const std::string& asker, LoginHandler handler) {
    return [this, asker, handler = std::move(handler)](Login login) {
        typed_[asker] = login;
        handler(std::move(login));
    };
}

const Login* Prompter::remembered(const std::string& asker) const {
    const auto found = typed_.find(asker);
    return found == typed_.end() || terminal_.is_present() ? nullptr : &found->second;
}

void Prompter::ask_management(PasswordRequest request, LoginHandler handler) {
    operations_.ask_password(std::move(request),
                             [this, asked = ++question_, handler](std::string user, crypto::SecretText password) {
                                 if (asked == question_) handler({std::move(user), std::move(password)});
                             });
}

}  // namespace vpn::app
