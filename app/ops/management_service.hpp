#pragma once

#include <mutex>
#include <vector>

#include "app/engine/timer.hpp"
#include "app/ops/line_server.hpp"
#include "app/ops/startup.hpp"
#include "core/status/management.hpp"

namespace vpn::platform {
class Host;
}

namespace vpn::app {

platform::Fd listen_on_tcp(platform::Host& host, const Endpoint& address);

/// The management interface on its socket: checks who calls, keeps its clock, and brings it every thread's log lines.
class ManagementService {
public:
    ManagementService(asio::io_context& io, platform::Host& host, ControlledProcess& process,
                      const ManagementConfig& config, int status_format, const ManagementCallers& callers);
    ManagementService(const ManagementService&) = delete;
    ManagementService& operator=(const ManagementService&) = delete;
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
    LineServer server_;
    std::mutex log_mutex_;
    std::vector<std::pair<log::Level, std::string>> log_lines_;
    /// Lets a posted handler tell that this is gone.
    std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace vpn::app
