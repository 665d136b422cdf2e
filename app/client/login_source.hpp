#pragma once

#include <functional>
#include <optional>

#include "app/tunnel/context.hpp"
#include "core/client/connection.hpp"

namespace vpn::app {

/// Where the user name and password come from, and whether a rejection is final: `auth-user-pass`, `auth-retry`,
/// `auth-nocache` and the challenges.
class LoginSource {
public:
    /// `deliver` gets each login, from fetch() or later from the loop.
    LoginSource(TunnelContext& context, std::function<void(Login)> deliver);

    /// Does nothing if the user is being asked already.
    void fetch();
    [[nodiscard]] bool is_asking() const { return asking_; }
    void accepted();
    /// Returns the pause before the next try, for which a new login must be fetched.
    /// Throws an Error with ExitCode::auth_failed if there is to be none.
    Seconds rejected(const connection::Ended& refusal);

private:
    void hand_over(Login login);
    Seconds next_pause();

    TunnelContext& context_;
    const CredentialsConfig& settings_;
    std::function<void(Login)> deliver_;
    std::optional<Login> typed_;  ///< kept only for `auth-retry nointeract`
    std::optional<connection::DynamicChallenge> challenge_;
    bool asking_ = false;
    bool is_one_time_ = false;  ///< the last login held the answer to a challenge
    bool was_accepted_ = false;
    int rejections_ = 0;
};

}  // namespace vpn::app
