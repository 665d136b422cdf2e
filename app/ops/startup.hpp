#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/base/error.hpp"
#include "core/base/time.hpp"
#include "platform/fd.hpp"

namespace vpn {
struct Config;
}

namespace vpn::app {

/// What a daemon tells the parent that waits for it.
enum class DaemonNews : char {
    up = 'U',        ///< the parent exits with 0
    warning = 'W',   ///< the parent shows it, as the log has left the terminal
    obstacle = 'O',  ///< the reason to give if the parent's time runs out
    failed = 'F',    ///< the reason why the daemon is about to exit
};

/// Forks. The child returns, in a session of its own and with no stdin, holding its line to the parent.
/// The parent never returns. If the child ends, a signal comes or `limit` passes before the news is `up`, it waits
/// until nothing of the tunnel is left running, gives the reason on stderr, and exits with the matching code.
platform::Fd detach(std::optional<Seconds> limit);

void tell_parent(const platform::Fd& parent, DaemonNews news, std::string_view text = {});

/// From management-client-user and management-client-group: who may use a Unix management socket.
struct ManagementCallers {
    std::optional<std::uint32_t> uid;
    std::optional<std::uint32_t> gid;
};

/// The process's side of its bargain with whoever started it: a shell, a script or systemd.
class Startup {
public:
    /// Sets up logging, and detaches for --daemon. Call it before any thread exists.
    /// Under --daemon only the detached child returns: the parent waits for the outcome and exits with it.
    explicit Startup(const Config& config);
    ~Startup();

    /// The set-up is complete, though no peer may have answered yet. Tells systemd, and ends a plain --daemon's parent.
    void ready();
    /// The tunnel carries traffic. Ends --wait.
    void connected();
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
    [[nodiscard]] const ManagementCallers& management_callers() const { return management_callers_; }
    /// Under --management-client, the connection to it. Once.
    platform::Fd take_front_end() { return std::move(front_end_); }

private:
    void release_starter();
    void tell_systemd(std::string_view message) const;

    platform::Fd terminal_;
    platform::Fd parent_;
    platform::Fd first_stderr_;
    platform::Fd systemd_;
    platform::Fd front_end_;
    std::string control_socket_;
    ManagementCallers management_callers_;
    bool waits_for_tunnel_ = false;
};

}  // namespace vpn::app
