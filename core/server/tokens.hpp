#pragma once

#include <array>
#include <string_view>

#include "core/config/config.hpp"
#include "crypto/digest.hpp"
#include "crypto/secret.hpp"

namespace vpn {

/// What a chain of tokens has in common: it began with one real login.
struct TokenSession {
    std::array<std::uint8_t, 12> id{};
    UnixTime began = 0;
};

/// auth-gen-token: signed stand-ins for a password, so that a one-time code is asked for once.
class Tokens {
public:
    enum class State : std::uint8_t { absent, valid, expired, invalid };
    struct Judgement {
        State state;
        TokenSession session;      ///< the token's own, or a new one if it is absent or invalid
        bool is_nameless = false;  ///< it was issued to a client with no user name, which now sends one
    };

    Tokens(const TokenConfig& config, Seconds renegotiate_after, const crypto::KeyBlock& secret);

    /// `holder` is the rest of who the client is: see token_holder(). A token is good for that user and holder alone.
    crypto::SecretText issue(std::string_view user, std::string_view holder, const TokenSession& session, UnixTime now);
    Judgement check(const Login& login, std::string_view holder, UnixTime now);
    /// How often a connected client needs a new token; zero for never.
    [[nodiscard]] Seconds renewal() const { return renewal_; }

private:
    Seconds lifetime_;
    Seconds renewal_;
    crypto::Hmac signer_;
};

}  // namespace vpn
