#pragma once

#include <string>

#include "core/status/dialogue.hpp"

namespace vpn {

/// The tunnel's end of the control socket. A caller sends one line:
///
///     identify | summary | json | down | reload | kick NAME
///
/// The reply is a line "CODE SIZE" and then that many bytes. CODE is an exit code; unless it is 0 the bytes are the
/// message. `identify` gives the name, device, role and pid, a line each. After `down` the socket closes when the
/// process has ended. This is private to the program: scripts use the subcommands.
class ControlDialogue final : public Dialogue {
public:
    ControlDialogue(ControlledProcess& process, Caller& caller) : process_{process}, caller_{caller} {}

    void handle_line(std::string_view line) override;

private:
    std::string answer(std::string_view request);
    std::string kick(std::string_view name);

    ControlledProcess& process_;
    Caller& caller_;
};

}  // namespace vpn
