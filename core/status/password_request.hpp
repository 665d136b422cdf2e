#pragma once

#include <functional>
#include <string>

#include "crypto/secret.hpp"

namespace vpn {

/// A question for whoever is at the other end of the management interface.
struct PasswordRequest {
    /// `challenge` is a question that the server asks while authentication is pending.
    enum class Realm : std::uint8_t { auth, private_key, http_proxy, challenge };

    Realm realm = Realm::auth;
    /// For `auth`, the front end then answers with the whole "SCRV1:..." text. For `challenge`, this is the question.
    std::string static_challenge;
    bool echo_challenge = false;
};

/// A private key's passphrase and the answer to a challenge come with no user name.
using PasswordHandler = std::function<void(std::string username, crypto::SecretText password)>;

}  // namespace vpn
