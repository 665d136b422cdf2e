#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/server/authentication.hpp"
#include "crypto/totp.hpp"

/// The second factor of a client whose file says `totp`. It travels in the password's place:
///   judge_handshake() takes it out -> any script judges the rest -> OneTimeCodes judges it -> the client gets a token
/// The token stands in for the code from then on, but only under that name and that secret.
namespace vpn {

/// Removes the code from a password and returns it. It is the answer to a challenge, or else the last six digits of a
/// password that `is_checked`, or else the whole password.
std::optional<crypto::SecretText> take_code(crypto::SecretText& password, bool is_checked);
/// For a login that holds no code. Where it can, it has the client's app ask for one.
Refusal ask_for_code(const std::string& user, bool checks_passwords);

/// Lets each code work once, and slows guessing down. It has one entry for each secret in the administrator's files, so
/// no client can make it grow, and clients that share a secret share its limits.
class OneTimeCodes {
public:
    /// `sent` is when the code came: other checks may have taken minutes since.
    std::optional<Refusal> check(const crypto::TotpSecret& secret, std::string_view code, UnixTime sent, Instant now);

    /// What the next run must know so as not to take a code again.
    [[nodiscard]] std::string save(UnixTime now) const;
    void load(std::string_view text);

private:
    struct History {
        std::int64_t used_step = -1;
        int wrong_codes = 0;  ///< since the last right one
        Instant next_try{};
    };

    std::map<std::string, History> by_fingerprint_;
};

}  // namespace vpn
