#include "app/ops/operations.hpp"

#include <unistd.h>

#include <tuple>

#include "app/ops/control_client.hpp"
#include "app/ops/logging.hpp"
#include "app/ops/startup.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/status/control_dialogue.hpp"
#include "core/status/metrics.hpp"
#include "core/status/status_file.hpp"
#include "platform/clock.hpp"
#include "platform/helper/host.hpp"

namespace vpn::app {
namespace {

constexpr Duration log_flush_period = 5s;

}  // namespace

std::string public_tunnel_name(const Config& config) {
    return config.process.name.empty() ? "default" : config.process.name;
}

void allow_operations(platform::Policy& policy, const Config& config) {
    const ProcessConfig& process = config.process;
    policy.name = public_tunnel_name(config);
    policy.unix_sockets.push_back(own_control_socket());
    if (!process.pid_file.empty()) policy.writable_files.push_back(process.pid_file);
    if (process.status_file) policy.writable_files.push_back(process.status_file->path);
    if (process.metrics) policy.ports.push_back(process.metrics->port);
    if (!config.management) return;
    if (config.management->address) {
        policy.ports.push_back(config.management->address->port);
    } else {
        policy.unix_sockets.push_back(config.management->socket_path);
    }
}

Operations::Operations(asio::io_context& io, platform::Host& host, Startup& startup, const Config& config,
                       ControlledProcess& process)
    : host_{host},
      startup_{startup},
      process_{process},
      status_timer_{io, [this] { write_status_file(); }},
      log_timer_{io, [this] { report_suppressed_lines(); }} {
    try {
        control_.emplace(io, host.open(request::ListenUnix{startup.control_socket()}),
                         [this](Caller& caller) { return std::make_unique<ControlDialogue>(process_, caller); });
    } catch (const Error& error) {
        // A tunnel is still of use without it, as on a read-only /run.
        log::warning("{}; `vpn status` and `vpn down` will not find this tunnel", error.what());
    }
    if (config.process.metrics) {
        metrics_.emplace(io, listen_on_tcp(host, *config.process.metrics),
                         [this](Caller& caller) { return std::make_unique<MetricsDialogue>(process_, caller); });
    }
    if (config.management) {
        service_.emplace(io, host, process, *config.management, config.process.status_version,
                         startup.management_callers());
        service_->management().state_changed();
    }
    report_suppressed_lines();
}

Operations::~Operations() {
    flush_log(true);
}

void Operations::begin(const Config& config, std::function<void()> proceed) {
    config_ = config.process;
    if (ready_) status_timer_.set_after(0s);
    if (!service_) return proceed();
    if (management()->holds()) {
        log::info("waiting for a management client to say 'hold release'");
        ready();  // whoever is to say it may be waiting for us to start
    }
    management()->hold(std::move(proceed));
}

void Operations::ready() {
    if (std::exchange(ready_, true)) return;
    // Not sooner, or a second start that fails would overwrite and then remove the first one's file.
    if (const std::string& path = config_.pid_file; !path.empty()) {
        host_.call(request::WriteFile{path, fmt::format("{}\n", ::getpid()), true});
        host_.call(request::RemoveAtExit{path});
    }
    write_status_file();
    startup_.ready();
}

void Operations::show_state(TunnelState state, std::string_view reason) {
    startup_.set_status(name_of(state), reason);
    if (std::exchange(state_, state) == state) return;
    if (state == TunnelState::connected) {
        ready_ ? write_status_file() : ready();
        log::info("Initialization Sequence Completed");
        startup_.connected();
    }
    if (service_) management()->state_changed();
}

void Operations::log_status() const {
    const std::string status = format_status_file(process_, 1);
    for (const std::string_view line : split(status, '\n')) log::info("{}", line);
}

void Operations::write_status_file() {
    if (!config_.status_file) return;
    status_timer_.set(deadline_after(platform::now(), config_.status_file->interval));
    try {
        host_.call(request::WriteFile{config_.status_file->path, format_status_file(process_, config_.status_version)});
        status_fault_.clear();
    } catch (const Error& error) {
        if (std::exchange(status_fault_, error.what()) != error.what()) log::warning("status: {}", error.what());
    }
}

void Operations::report_suppressed_lines() {
    flush_log(false);
    log_timer_.set_after(log_flush_period);
}

}  // namespace vpn::app
