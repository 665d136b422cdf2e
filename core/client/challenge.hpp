#pragma once

#include <string_view>

#include "core/config/model/security.hpp"

/// How the answers to challenges travel in the password field.
namespace vpn {

crypto::SecretText static_challenge_password(const StaticChallenge& challenge, std::string_view password,
                                             std::string_view answer);
/// `state` is that of the server's "CRV1:" message.
crypto::SecretText dynamic_challenge_password(std::string_view state, std::string_view answer);

}  // namespace vpn
