#include "core/client/credentials.hpp"

#include "core/base/text.hpp"
#include "crypto/encoding.hpp"
#include "crypto/random.hpp"

namespace vpn {

Credentials::Credentials(const CredentialsConfig& config, std::string_view host_name)
    : needs_login_{config.use_password},
      cache_{config.cache},
      has_one_time_code_{config.static_challenge.has_value()},
      user_{config.auth_token_user},
      token_{config.auth_token},
      configured_token_{config.auth_token},
      instance_{crypto::to_hex(crypto::random_bytes<12>())},
      host_name_{printable(cut(host_name, '.').first)} {
    if (config.login && !config.login->password.empty() && !has_one_time_code_) login_ = config.login;
}

Login Credentials::take() {
    sent_token_ = has_token();
    if (sent_token_) return {user_.empty() && login_ ? login_->user : user_, token_};
    Login login = login_.value_or(Login{});
    user_ = login.user;
    if (!cache_) login_.reset();
    return login;
}

void Credentials::learn(const Config& with_push) {
    if (with_push.device.ipv4) last_address_ = with_push.device.ipv4->local.address;
    const CredentialsConfig& pushed = with_push.credentials;
    if (pushed.auth_token.empty() || pushed.auth_token == configured_token_) return;
    token_ = pushed.auth_token;
    if (!pushed.auth_token_user.empty()) user_ = pushed.auth_token_user;
    // When the token runs out, a code that has been used would only be refused.
    if (login_ && (has_one_time_code_ || login_->password.starts_with("CRV1::"))) login_.reset();
}

bool Credentials::forget_refused() {
    token_ = {};
    if (!sent_token_) login_.reset();
    return std::exchange(sent_token_, false);
}

void Credentials::introduce(PeerInfo& info) const {
    info.set(instance_variable, instance_);
    if (!host_name_.empty() && info.get(host_name_variable).empty()) info.set(host_name_variable, host_name_);
    if (last_address_) info.set(last_address_variable, last_address_->to_string());
}

crypto::SecretText static_challenge_password(const StaticChallenge& challenge, std::string_view password,
                                             std::string_view answer) {
    if (challenge.concatenate) return crypto::SecretText{password}.append(answer);
    crypto::SecretText joined = "SCRV1";
    for (const std::string_view part : {password, answer}) {
        std::string encoded = crypto::to_base64(bytes_of(part));
        joined.append(":").append(encoded);
        crypto::wipe(encoded.data(), encoded.size());
    }
    return joined;
}

crypto::SecretText dynamic_challenge_password(std::string_view state, std::string_view answer) {
    return crypto::SecretText{"CRV1::"}.append(state).append("::").append(answer);
}

}  // namespace vpn
