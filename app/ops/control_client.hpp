#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/config/tunnel_name.hpp"

namespace vpn::app {

/// A tunnel of this user in this network namespace, reached through its control socket.
struct RunningTunnel {
    std::string socket_path;
    std::string name;
    std::string device;
    std::string role;
    std::string pid;

    [[nodiscard]] bool is_called(std::string_view word) const {
        return tunnel_name_for(word) == name || word == device || word == pid;
    }

    /// Sends one of ControlDialogue's requests, and returns the answer once the tunnel has hung up; nothing if the
    /// tunnel has gone. Throws the tunnel's refusal as an Error.
    [[nodiscard]] std::optional<std::string> ask(std::string_view request) const;
};

/// Named for the pid, so that no two tunnels collide, whatever they are called.
std::string own_control_socket();

/// Sorted by name. Removes the sockets that killed tunnels have left, and warns of tunnels that do not answer.
std::vector<RunningTunnel> find_running_tunnels();

}  // namespace vpn::app
