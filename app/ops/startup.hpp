#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/base/error.hpp"
#include "platform/fd.hpp"

namespace vpn {
struct Config;
}

namespace vpn::app {

/// The process's side of its bargain with whoever started it: a shell, a script or systemd.
class Startup {
public:
    /// Sets up logging, and detaches for --daemon. Call it before any thread exists.
    /// Under --daemon only the detached child returns: the parent waits for the outcome and exits with it.
    explicit Startup(const Config& config);
    ~Startup();

    /// The set-up is complete, though no peer may have answered yet. Tells systemd, and ends a plain --daemon's parent.
    void ready();
    /// Lets the parent of a daemon exit. Under --wait, call it once the tunnel carries traffic.
    void release_starter();
    /// For `systemctl status`. The last obstacle is also the message when --wait runs out.
    void set_status(std::string_view state, std::string_view obstacle);
    /// Logs the fault that ends the process, also on the starter's stderr where that is of use. Returns the exit
    /// status.
    int fail(const Error& error);

    /// The terminal that the process was started on, for prompts: /dev/tty no longer opens once it has detached.
    /// Empty if there is none, or no longer.
    [[nodiscard]] const platform::Fd& terminal() const { return terminal_; }

    // Looked up at the start, because a change of user or root would change or hide them.
    [[nodiscard]] const std::string& control_socket() const { return control_socket_; }
    /// Whether management-client-user and -group let the other end of a socket in. Empty without them.
    [[nodiscard]] const std::function<bool(int socket)>& management_gate() const { return management_gate_; }
    /// Under --management-client, the connection to it. Once.
    platform::Fd take_front_end() { return std::move(front_end_); }

private:
    void tell_systemd(std::string_view message) const;

    platform::Fd terminal_;
    platform::Fd parent_;
    platform::Fd first_stderr_;
    platform::Fd systemd_;
    platform::Fd front_end_;
    std::string control_socket_;
    std::function<bool(int)> management_gate_;
    bool waits_for_tunnel_ = false;
};

}  // namespace vpn::app
