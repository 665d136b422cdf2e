#include "core/tunnel/login.hpp"

#include <set>

#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "crypto/input_file.hpp"

namespace vpn {
namespace {

using Realm = PasswordRequest::Realm;
using Retry = CredentialsConfig::Retry;

/// Servers lock an account that is hammered.
constexpr int max_login_pause_doublings = 8;

/// A typed password is used again only for the same servers and user, and only while it may be kept.
std::string whom_login_is_for(const Config& config) {
    const CredentialsConfig& settings = config.credentials;
    std::set<std::string> parts{settings.cache ? "kept" : "not kept", settings.login.value_or(Login{}).user};
    for (const ConnectionConfig& remote : config.connections) {
        parts.insert(fmt::format("{} {}", remote.host, remote.port));
    }
    return join({parts.begin(), parts.end()}, "\n");
}

bool is_all_on_file(const CredentialsConfig& settings) {
    return settings.login && !settings.login->password.empty() && !settings.static_challenge;
}

}  // namespace

const Login* Logins::typed_for(const std::string& whom) const {
    const auto found = desk_.memory.logins.find(whom);
    return found == desk_.memory.logins.end() ? nullptr : &found->second;
}

void Logins::obtain(std::function<void()> then) {
    waiting_.push_back(std::move(then));
    try {
        if (waiting_.size() == 1 || !on_answer_) find_login();
    } catch (const Error&) {
        waiting_.clear();
        throw;
    }
}

void Logins::find_login() {
    const Handler done = [this](const Login& login) { hand_over(login); };
    const std::optional<peering::DynamicChallenge> dynamic = std::exchange(challenge_, std::nullopt);
    const std::optional<StaticChallenge>& fixed = settings().static_challenge;
    is_one_time_ = dynamic || fixed;
    if (!is_one_time_) {
        const Login* typed = typed_for(whom_login_is_for(*desk_.config));
        if (is_all_on_file(settings())) return done(settings().login.value());
        if (typed != nullptr && (!can_ask() || retry() == Retry::no_interaction)) return done(*typed);
    }
    // A front end has seen any challenge, and puts the password together by itself.
    if (asks_front_end()) {
        const bool shown = fixed && !dynamic;
        return ask(effect::AskFrontEnd{{Realm::auth, shown ? fixed->prompt : "", shown && fixed->echo}}, done);
    }
    if (dynamic) {
        return ask_code(dynamic->prompt, dynamic->echo, [done, dynamic](const crypto::SecretText& code) {
            done({dynamic->user, dynamic_challenge_password(dynamic->state, code)});
        });
    }
    const Login known = settings().login.value_or(Login{});
    if (known.password.empty()) {
        require_terminal("the user name and password",
                         "put them on two lines of a file, and use --auth-user-pass FILE");
    }
    type_login("Auth", known, [this, fixed, done](const Login& login) {
        if (!fixed) return done(login);
        ask_code(fixed->prompt, fixed->echo, [fixed, done, login](const crypto::SecretText& code) {
            done({login.user, static_challenge_password(*fixed, login.password, code)});
        });
    });
}

void Logins::hand_over(const Login& login) {
    was_accepted_ = false;
    credentials_.set_login(login);
    if (settings().cache && !is_one_time_ && !is_all_on_file(settings())) {
        desk_.memory.logins[whom_login_is_for(*desk_.config)] = login;
    }
    for (const auto& then : std::exchange(waiting_, {})) then();
}

void Logins::accepted() {
    was_accepted_ = true;
    rejections_ = 0;
}

Seconds Logins::rejected(const peering::Ended& refusal) {
    desk_.effects.push(effect::Rejected{Realm::auth, refusal.challenge ? refusal.challenge->raw : ""});
    const Retry retry = this->retry();
    const bool may_ask = settings().use_password && retry != Retry::no_interaction && can_ask();
    // Neither a challenge nor a code that has been used up says that the password is wrong.
    if (may_ask && (refusal.challenge || (is_one_time_ && was_accepted_))) {
        challenge_ = refusal.challenge;
        return Seconds::zero();
    }
    if (retry == Retry::interact && may_ask && !is_all_on_file(settings())) return Seconds::zero();
    const bool can_repeat = is_all_on_file(settings()) || !settings().use_password ||
                            (retry == Retry::no_interaction && typed_for(whom_login_is_for(*desk_.config)) != nullptr);
    if (retry != Retry::none && !refusal.challenge && can_repeat) {
        return Seconds{1 << std::min(rejections_++, max_login_pause_doublings)};
    }
    throw Error{refusal.reason, refusal.challenge ? "answer its challenge from a terminal or a management client" : "",
                ExitCode::auth_failed};
}

void Logins::expire() {
    if (desk_.machine.is_attended() && retry() != Retry::no_interaction) forget_password();
}

void Logins::forget() {
    forget_password();
    credentials_.forget_token();
}

void Logins::forget_password() {
    credentials_.forget_login();
    desk_.memory.logins.erase(whom_login_is_for(*desk_.config));
}

void Logins::require_obtainable(const Config& config) const {
    const CredentialsConfig& wanted = config.credentials;
    if (!wanted.use_password || !wanted.auth_token.empty() || can_ask()) return;
    const bool has_password = is_all_on_file(wanted) || typed_for(whom_login_is_for(config)) != nullptr;
    if (has_password && !wanted.static_challenge && !desk_.memory.was_challenged) return;
    throw Error{"this needs a new login, and there is no terminal on which to ask",
                "stop the tunnel and start it again", ExitCode::bad_config};
}

void Logins::unlock_keys(std::function<void()> then, int tries_left) {
    require_terminal("the private key's passphrase", "name a file that holds it with --askpass FILE");
    ask_text({Realm::private_key}, {"Enter Private Key Password:", false},
             [this, then = std::move(then), tries_left](crypto::SecretText passphrase) {
                 try {
                     desk_.memory.keys = load_keys(*desk_.config, passphrase);
                 } catch (const crypto::PassphraseError& error) {
                     if (tries_left == 1) throw;
                     log::warning("{}", error.what());
                     desk_.effects.push(effect::Rejected{Realm::private_key});
                     return unlock_keys(then, tries_left - 1);
                 }
                 desk_.memory.passphrase = std::move(passphrase);
                 then();
             });
}

void Logins::ask_pin(const std::string& card, TextHandler handler) {
    if (const auto& on_file = desk_.config->tls.settings.passphrase) return handler(*on_file);
    require_terminal(fmt::format("the PIN of the card '{}'", card), "name a file that holds it with --askpass FILE");
    ask_text({.realm = Realm::card, .card = card}, {fmt::format("Enter {} token Password:", card), false},
             std::move(handler));
}

void Logins::ask_proxy_login(const std::string& proxy, const Login& known, Handler handler) {
    if (!known.password.empty()) return handler(known);
    if (asks_front_end()) return ask(effect::AskFrontEnd{{Realm::http_proxy}}, std::move(handler));
    if (const Login* typed = typed_for(proxy); typed != nullptr && !can_ask()) return handler(*typed);
    require_terminal("the proxy's user name and password",
                     "put them on two lines of a file, and name it after the port");
    type_login("Proxy", known, [this, proxy, handler = std::move(handler)](const Login& login) {
        handler(desk_.memory.logins[proxy] = login);
    });
}

void Logins::ask_code(const std::string& question, bool echo, TextHandler handler) {
    require_terminal(fmt::format("the answer to '{}'", question),
                     "start it from one, or use --management-query-passwords");
    desk_.memory.was_challenged = true;
    ask_text({Realm::challenge, question, echo}, {"CHALLENGE: " + question, echo}, std::move(handler));
}

void Logins::type_login(std::string_view realm, const Login& known, const Handler& handler) {
    if (!known.password.empty()) return handler(known);
    const auto type_password = [this, realm, handler](const std::string& user) {
        ask(effect::AskTerminal{fmt::format("Enter {} Password:", realm), false}, [user, handler](Login typed) {
            handler({user, std::move(typed.password)});
        });
    };
    if (!known.user.empty()) return type_password(known.user);
    ask(effect::AskTerminal{fmt::format("Enter {} Username:", realm), true}, [type_password](const Login& typed) {
        type_password({typed.password.begin(), typed.password.end()});
    });
}

void Logins::require_terminal(std::string_view wanted, std::string_view fix) const {
    if (can_ask()) return;
    throw Error{fmt::format("there is no terminal on which to ask for {}", wanted), fix, ExitCode::bad_config};
}

void Logins::ask_text(PasswordRequest request, effect::AskTerminal line, TextHandler handler) {
    ask(asks_front_end() ? Effect{effect::AskFrontEnd{std::move(request)}} : Effect{std::move(line)},
        [handler = std::move(handler)](Login login) { handler(std::move(login.password)); });
}

void Logins::ask(Effect question, Handler handler) {
    on_answer_ = std::move(handler);
    desk_.effects.push(std::move(question));
}

void Logins::stop_asking() {
    waiting_.clear();
    if (std::exchange(on_answer_, nullptr)) desk_.effects.push(effect::StopAsking{});
}

void Logins::handle(const input::Answer& answer) {
    if (on_answer_) std::exchange(on_answer_, nullptr)(answer.login);
}

}  // namespace vpn
