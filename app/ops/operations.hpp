#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "core/status/dialogue.hpp"
#include "core/status/password_request.hpp"

namespace asio {
class io_context;
}
namespace vpn {
struct Config;
}
namespace vpn::platform {
class Host;
struct Policy;
}  // namespace vpn::platform

namespace vpn::app {

class Startup;

/// Lets the helper do what Operations will ask of it: listeners, the status file, removing the pid file.
void allow_operations(platform::Policy& policy, const Config& config);

/// Everything through which a tunnel is watched and steered: control socket, status file, management and metrics.
/// One per process, on the control thread. It outlives the roles, so a front end stays connected across SIGHUP.
class Operations {
public:
    /// Called, never from inside another call, for `vpn down` and management's `signal`: act as if that signal had
    /// come.
    using SignalHandler = std::function<void(Signal)>;

    /// Opens the listeners, or throws Error. `vpn down` returns when the process exits, so wait for the helper first.
    /// `config` must outlive this. The status file follows changes to it; the listeners stay as they are.
    Operations(asio::io_context& io, platform::Host& host, Startup& startup, const Config& config,
               SignalHandler on_signal);
    ~Operations();

    /// The role that answers from now on; call detach() before it goes.
    void attach(TunnelControl& role);
    void detach();

    /// The set-up is complete: a server listens, or a client is about to dial.
    void ready();
    /// `connected` implies ready(), logs "Initialization Sequence Completed" and ends --wait.
    /// `reason` says what is wrong ("no answer from 192.0.2.1:1194; ..."); --wait shows the last one if time runs out.
    void set_state(TunnelState state, std::string_view reason = {});
    /// For SIGUSR2.
    void log_status();

    /// Calls `proceed` from the loop: at once, or under --management-hold when the front end says `hold release`.
    void hold(std::function<void()> proceed);
    /// Whether --management-query-passwords is on, so that ask_password takes the place of a prompt.
    [[nodiscard]] bool asks_for_passwords() const;
    /// A new request, or detach(), cancels the one before.
    void ask_password(PasswordRequest request, PasswordHandler handler);
    /// `challenge` is the server's whole "CRV1:..." text, if it sent one; the next answer is then "CRV1::ID::CODE".
    void password_rejected(PasswordRequest::Realm realm, std::string_view challenge = {});
    /// A server's INFO_PRE or INFO message, such as "WEB_AUTH::https://...", for the front end.
    void show_info(std::string_view message);

private:
    class Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace vpn::app
