#include "app/client/login_source.hpp"

#include "app/ops/operations.hpp"
#include "app/tunnel/prompt/prompter.hpp"
#include "core/client/challenge.hpp"

namespace vpn::app {
namespace {

/// Servers lock an account that is hammered.
constexpr int max_login_pause_doublings = 8;

}  // namespace

LoginSource::LoginSource(TunnelContext& context, std::function<void(Login)> deliver)
    : context_{context}, settings_{context.config.credentials}, deliver_{std::move(deliver)} {}

void LoginSource::fetch() try {
    if (std::exchange(asking_, true)) return;
    const auto done = [this](Login login) { hand_over(std::move(login)); };
    const std::optional<connection::DynamicChallenge> challenge = std::exchange(challenge_, std::nullopt);
    const Login known = typed_.value_or(settings_.login.value_or(Login{}));
    is_one_time_ = challenge || settings_.static_challenge;

    if (!challenge) {
        if (!known.password.empty() && !settings_.static_challenge) return done(known);
        return context_.prompter.ask_login(known, context_.config, done);
    }
    if (context_.operations.asks_for_passwords()) return context_.prompter.ask_front_end(done);
    context_.prompter.ask_answer(challenge->prompt, challenge->echo,
                                 [done, challenge](const crypto::SecretText& answer) {
                                     done({challenge->user, dynamic_challenge_password(challenge->state, answer)});
                                 });
} catch (const Error&) {
    asking_ = false;
    throw;
}

void LoginSource::hand_over(Login login) {
    asking_ = false;
    was_accepted_ = false;
    if (settings_.retry == CredentialsConfig::Retry::no_interaction && settings_.cache && !is_one_time_) typed_ = login;
    deliver_(std::move(login));
}

void LoginSource::accepted() {
    was_accepted_ = true;
    rejections_ = 0;
}

Seconds LoginSource::rejected(const connection::Ended& refusal) {
    using Retry = CredentialsConfig::Retry;
    context_.operations.password_rejected(PasswordRequest::Realm::auth,
                                          refusal.challenge ? refusal.challenge->raw : "");
    const bool can_ask =
        settings_.use_password && settings_.retry != Retry::no_interaction && context_.prompter.can_ask();
    // Neither a challenge nor a code that has been used up says that the password is wrong.
    if (can_ask && (refusal.challenge || (is_one_time_ && was_accepted_))) {
        challenge_ = refusal.challenge;
        return Seconds::zero();
    }
    const bool from_file = settings_.login && !settings_.login->password.empty() && !settings_.static_challenge;
    if (settings_.retry == Retry::interact && can_ask && !from_file) return Seconds::zero();
    if (settings_.retry != Retry::none && !refusal.challenge && (from_file || typed_ || !settings_.use_password)) {
        return next_pause();
    }
    throw Error{refusal.reason, refusal.challenge ? "answer its challenge from a terminal or a management client" : "",
                ExitCode::auth_failed};
}

Seconds LoginSource::next_pause() {
    return Seconds{1 << std::min(rejections_++, max_login_pause_doublings)};
}

}  // namespace vpn::app
