#pragma once

#include "core/client/credentials.hpp"
#include "core/peering/peering.hpp"
#include "core/tunnel/desk.hpp"

namespace vpn {

/// Owns every secret that a person gives: where it comes from, how long it is kept, and whether a rejection is final.
///   a file, an earlier answer, or a question -> the Credentials, which each handshake draws on -> accepted or rejected
/// A front end is asked if it wants to be, and else the terminal; with neither, the Error names the directive to use.
/// One question is open at a time, and a new one replaces it. An answer is used again only if it may be kept
/// (`auth-nocache`), holds no one-time code, and either nobody can be asked or `auth-retry nointeract` says so.
class Logins {
public:
    using Handler = std::function<void(Login)>;
    using TextHandler = std::function<void(crypto::SecretText)>;

    explicit Logins(Desk& desk)
        : desk_{desk},
          credentials_{desk.config->credentials, desk.config->claims_name() ? desk.machine.host_name : ""} {
        if (can_ask()) desk.memory.logins.clear();  // a restart is the way to give another
    }

    Credentials& credentials() { return credentials_; }

    /// Gives the Credentials a login and calls `then`, now or once the user has answered.
    void obtain(std::function<void()> then);
    void accepted();
    /// Returns the pause before the next try, for which a login must be obtained.
    /// Throws an Error with ExitCode::auth_failed if there is to be none.
    Seconds rejected(const peering::Ended& refusal);
    /// The server wants the password given anew. It is forgotten only if somebody is there to give it; a token stays.
    void expire();
    /// Forgets the password and any token. What a file holds is used again.
    void forget();
    /// Throws if a tunnel with this configuration would need a login that cannot be had.
    void require_obtainable(const Config& config) const;

    /// Asks for the private key's passphrase until the keys load, but not for ever.
    void unlock_keys(std::function<void()> then, int tries_left = 3);
    /// A card's PIN: from the `askpass` file, or else asked for.
    void ask_pin(const std::string& card, TextHandler handler);
    void ask_proxy_login(const std::string& proxy, const Login& known, Handler handler);
    /// A question of the server's.
    void ask_code(const std::string& question, bool echo, TextHandler handler);
    void stop_asking();

    void handle(const input::Answer& answer);

private:
    [[nodiscard]] const CredentialsConfig& settings() const { return desk_.config->credentials; }
    [[nodiscard]] CredentialsConfig::Retry retry() const {
        return desk_.machine.front_end.retry.value_or(settings().retry);
    }
    [[nodiscard]] const Login* typed_for(const std::string& whom) const;
    [[nodiscard]] bool asks_front_end() const { return desk_.machine.asker() == Machine::Asker::front_end; }
    [[nodiscard]] bool can_ask() const { return desk_.machine.asker() != Machine::Asker::nobody; }

    void find_login();
    void hand_over(const Login& login);
    void forget_password();
    void ask(Effect question, Handler handler);
    void ask_text(PasswordRequest request, effect::AskTerminal line, TextHandler handler);
    void type_login(std::string_view realm, const Login& known, const Handler& handler);
    void require_terminal(std::string_view wanted, std::string_view fix) const;

    Desk& desk_;
    Credentials credentials_;
    Handler on_answer_;
    std::vector<std::function<void()>> waiting_;  ///< for the login that is being asked for
    std::optional<peering::DynamicChallenge> challenge_;
    bool is_one_time_ = false;  ///< the last login held the answer to a challenge
    bool was_accepted_ = false;
    int rejections_ = 0;
};

}  // namespace vpn
