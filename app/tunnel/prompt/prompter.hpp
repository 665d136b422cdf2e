#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "app/tunnel/prompt/terminal.hpp"
#include "core/config/config.hpp"
#include "core/status/password_request.hpp"

namespace vpn::app {

class Operations;

/// Asks the user for secrets: through the management interface if that is to be asked, else on the terminal.
/// With neither, the ask_ functions throw an Error that names the directive to use instead.
/// One question is open at a time; a new one replaces it.
class Prompter {
public:
    using LoginHandler = std::function<void(Login)>;
    using AnswerHandler = Terminal::AnswerHandler;

    Prompter(asio::io_context& io, const platform::Fd& terminal, Operations& operations)
        : terminal_{io, terminal}, operations_{operations} {}

    [[nodiscard]] bool can_ask() const;

    void ask_passphrase(AnswerHandler handler);
    /// After a dynamic challenge, for a front end, which has seen it and puts the password together by itself.
    void ask_front_end(LoginHandler handler) { ask_management({PasswordRequest::Realm::auth}, std::move(handler)); }
    /// Asks for what `known` lacks. The answer to a challenge comes folded into the password, as the server wants it.
    void ask_login(const Login& known, const Config& config, LoginHandler handler);
    /// Throws if a tunnel with this configuration would need a login that cannot be had.
    void check_login_is_obtainable(const Config& config) const;
    void ask_proxy_login(const std::string& proxy, const Login& known, LoginHandler handler);
    /// A question of the server's.
    void ask_answer(const std::string& question, bool echo, AnswerHandler handler);
    void cancel();

private:
    void require_terminal(std::string_view wanted, std::string_view fix) const;
    void type_login(std::string_view realm, const Login& known, LoginHandler handler);
    LoginHandler remembering(const std::string& asker, LoginHandler handler);
    [[nodiscard]] const Login* remembered(const std::string& asker) const;
    void ask_management(PasswordRequest request, LoginHandler handler);

    Terminal terminal_;
    Operations& operations_;
    /// By whom they were typed for. A daemon has let go of its terminal by the time of a SIGHUP.
    std::map<std::string, Login> typed_;
    bool was_challenged_ = false;
    int question_ = 0;  ///< tells the open question's answer from that of a cancelled one
};

}  // namespace vpn::app
