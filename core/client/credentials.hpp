#pragma once

#include <optional>

#include "core/config/config.hpp"
#include "core/peering/peer_info.hpp"

namespace vpn {

/// What a client proves itself with and remembers, from one handshake and one connection to the next.
class Credentials {
public:
    /// An empty `host_name` is not told.
    explicit Credentials(const CredentialsConfig& config, std::string_view host_name = {});

    void set_login(const Login& login) { login_ = login; }
    /// Whether a handshake can go on without asking the user.
    [[nodiscard]] bool ready() const { return !needs_login_ || login_ || has_token(); }
    /// For one key message: the token if there is one, else the password.
    Login take();
    /// Takes any token from what the server pushed.
    void learn(const Config& with_push);
    /// The server refused what was taken last, so it is forgotten. True if that was only a token.
    bool forget_refused();
    void forget_login() { login_.reset(); }
    /// One from the configuration stays, as a password file does.
    void forget_token() { token_ = configured_token_; }

    /// Adds what lets a server know us again.
    void introduce(PeerInfo& info) const;

private:
    [[nodiscard]] bool has_token() const { return !token_.empty(); }

    bool needs_login_;
    bool cache_;
    bool has_one_time_code_;
    std::optional<Login> login_;
    std::string user_;
    crypto::SecretText token_;
    crypto::SecretText configured_token_;
    bool sent_token_ = false;
    std::string instance_;
    std::string host_name_;
    std::optional<IpAddress> last_address_;
};

// How the answers to challenges travel in the password field.

crypto::SecretText static_challenge_password(const StaticChallenge& challenge, std::string_view password,
                                             std::string_view answer);
/// `state` is that of the server's "CRV1:" message.
crypto::SecretText dynamic_challenge_password(std::string_view state, std::string_view answer);

}  // namespace vpn
