#pragma once

#include <mutex>
#include <vector>

#include "app/engine/loop.hpp"
#include "app/ops/line_server.hpp"
#include "app/ops/startup.hpp"
#include "core/config/config.hpp"
#include "core/status/management.hpp"

namespace vpn::platform {
class Host;
struct Policy;
}  // namespace vpn::platform

namespace vpn::app {

/// The management interface on its socket: checks who calls, keeps its clock, and brings it every thread's log lines.
class ManagementService {
public:
    ManagementService(asio::io_context& io, platform::Host& host, ControlledProcess& process,
                      const ManagementConfig& config, int status_format, Startup& startup);
    ~ManagementService();

    Management& management() { return management_; }

private:
    std::unique_ptr<Dialogue> greet(Caller& caller);
    void tick();
    void queue_log_line(log::Level level, std::string_view text);
    void deliver_log_lines();

    asio::io_context& io_;
    Management management_;
    Timer ticker_;
    std::optional<LineServer> server_;
    std::shared_ptr<Caller> front_end_;  ///< in its place, under --management-client
    std::mutex log_mutex_;
    std::vector<std::pair<log::Level, std::string>> log_lines_;
    /// Lets a posted handler tell that this is gone.
    std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

/// As `vpn status` and `vpn down` know it.
std::string public_tunnel_name(const Config& config);
/// Lets the helper do what Operations will ask of it: listeners, the status file, the pid file.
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
    /// Hands on the text of `echo` directives.
    void echo(const std::vector<std::string>& lines);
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
