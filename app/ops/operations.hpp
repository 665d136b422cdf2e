#pragma once

#include "app/ops/management_service.hpp"
#include "core/config/config.hpp"

namespace vpn::platform {
struct Policy;
}

namespace vpn::app {

class Startup;

/// As `vpn status` and `vpn down` know it.
std::string public_tunnel_name(const Config& config);
/// Lets the helper do what Operations will ask of it: listeners, the status file, removing the pid file.
void allow_operations(platform::Policy& policy, const Config& config);

/// Everything through which a tunnel is watched and steered: control socket, status file, management and metrics.
/// One per process, on the control thread. It outlives each Tunnel, so a front end stays connected across SIGHUP.
class Operations {
public:
    /// Opens the listeners, or throws Error.
    Operations(asio::io_context& io, platform::Host& host, Startup& startup, const Config& config,
               ControlledProcess& process);
    ~Operations();

    /// For each Tunnel. The status file follows its configuration; the listeners stay as they are. Calls `proceed` at
    /// once, or under --management-hold when the front end says `hold release`.
    void begin(const Config& config, std::function<void()> proceed);
    /// The set-up is complete: a server listens, or a client is about to dial.
    void ready();
    /// `connected` implies ready(), logs "Initialization Sequence Completed" and ends --wait, which shows the last
    /// `reason` if its time runs out.
    void show_state(TunnelState state, std::string_view reason);
    /// For SIGUSR2.
    void log_status() const;
    /// Null without --management.
    Management* management() { return service_ ? &service_->management() : nullptr; }

private:
    void write_status_file();
    void report_suppressed_lines();

    platform::Host& host_;
    Startup& startup_;
    ControlledProcess& process_;
    ProcessConfig config_;
    TunnelState state_ = TunnelState::starting;
    bool ready_ = false;
    std::string status_fault_;
    Timer status_timer_;
    Timer log_timer_;
    std::optional<LineServer> control_;
    std::optional<LineServer> metrics_;
    std::optional<ManagementService> service_;
};

}  // namespace vpn::app
