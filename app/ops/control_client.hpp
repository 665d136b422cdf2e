#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/error.hpp"
#include "core/config/config.hpp"

namespace vpn::app {

/// A tunnel of this user in this network namespace, reached through its control socket.
struct RunningTunnel {
    std::string socket_path;
    std::string name;
    std::string device;
    std::string role;
    std::string pid;  ///< from the name of its socket, which the tunnel cannot choose

    [[nodiscard]] bool is_called(std::string_view word) const {
        return means_tunnel(word, name) || word == device || word == pid;
    }

    /// Sends one of ControlDialogue's requests, and returns the answer once the tunnel has hung up; nothing if the
    /// tunnel has gone. Throws the tunnel's refusal as an Error. Stopping and reloading may run scripts.
    [[nodiscard]] std::optional<std::string> ask(std::string_view request, Seconds patience = 120s) const;
};

/// Named for the pid, so that no two tunnels collide, whatever they are called.
std::string own_control_socket();

struct FoundTunnels {
    std::vector<RunningTunnel> running;  ///< sorted by name
    std::optional<Error> unanswered;     ///< why one more could not be asked its name

    /// For when such a tunnel may be one of those that were meant.
    void require_all_answered() const {
        if (unanswered) throw Error{*unanswered};
    }
};

/// Removes the sockets that killed tunnels have left. One that is stuck must not hide the others for long.
FoundTunnels find_tunnels(Seconds patience = 10s);

}  // namespace vpn::app
