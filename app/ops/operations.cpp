#include "app/ops/operations.hpp"

#include <unistd.h>

#include <asio/io_context.hpp>
#include <asio/post.hpp>

#include "app/ops/control_client.hpp"
#include "app/ops/logging.hpp"
#include "core/base/text.hpp"
#include "core/status/metrics.hpp"
#include "core/status/status_file.hpp"
#include "platform/clock.hpp"
#include "platform/helper/host.hpp"

namespace vpn::app {
namespace {

constexpr std::size_t most_queued_log_lines = 1000;

platform::Fd listen_on_tcp(platform::Host& host, const Endpoint& address) {
    return host.open(request::OpenSockets{
        {.transport = Transport::tcp, .local = address, .listen = true, .dual_stack = true, .for_tunnel = false}});
}

platform::Fd listen_for_management(platform::Host& host, const ManagementConfig& config) {
    if (config.address) return listen_on_tcp(host, *config.address);
    // Other users get as far as connecting only where something then checks who they are.
    const bool checked = config.password || !config.client_user.empty() || !config.client_group.empty();
    return host.open(request::ListenUnix{config.socket_path, checked});
}

LineLimits management_limits(const ManagementConfig& config) {
    // A stop tells of every client at once, in some 3 KiB each.
    return config.judges_clients ? LineLimits{.backlog = std::size_t{64} << 20} : LineLimits{};
}

constexpr Duration log_flush_period = 5s;

}  // namespace

ManagementService::ManagementService(asio::io_context& io, platform::Host& host, ControlledProcess& process,
                                     const ManagementConfig& config, int status_format, Startup& startup)
    : io_{io}, management_{process, config, status_format}, ticker_{io, [this] { tick(); }} {
    const auto make_dialogue = [this](Caller& caller) { return greet(caller); };
    const LineServer::Gate& gate = startup.management_gate();
    if (platform::Fd socket = startup.take_front_end()) {
        if (gate && !gate(socket.get())) {
            throw Error{"another user listens at " + config.socket_path, "check management-client-user and -group"};
        }
        front_end_ = serve_connected(io, std::move(socket), make_dialogue, management_limits(config));
    } else {
        server_.emplace(io, listen_for_management(host, config), make_dialogue, gate, management_limits(config));
    }
    set_log_tap([this](log::Level level, std::string_view text) { queue_log_line(level, text); });
}

ManagementService::~ManagementService() {
    set_log_tap({});
    deliver_log_lines();
}

std::unique_ptr<Dialogue> ManagementService::greet(Caller& caller) {
    if (ticker_.deadline() == never) ticker_.set_after(1s);
    return std::make_unique<ManagementDialogue>(management_, caller);
}

void ManagementService::tick() {
    management_.tick();
    if (management_.has_callers()) ticker_.set_after(1s);
}

void ManagementService::queue_log_line(log::Level level, std::string_view text) {
    const std::scoped_lock lock{log_mutex_};
    if (log_lines_.size() == most_queued_log_lines) return;
    log_lines_.emplace_back(level, text);
    if (log_lines_.size() > 1) return;
    asio::post(io_, [this, alive = std::weak_ptr{alive_}] {
        if (!alive.expired()) deliver_log_lines();
    });
}

void ManagementService::deliver_log_lines() {
    decltype(log_lines_) lines;
    {
        const std::scoped_lock lock{log_mutex_};
        lines.swap(log_lines_);
    }
    for (const auto& [level, text] : lines) management_.logged(level, text);
}

std::string public_tunnel_name(const Config& config) {
    return config.process.name.empty() ? "default" : config.process.name;
}

void allow_operations(platform::Policy& policy, const Config& config) {
    const ProcessConfig& process = config.process;
    policy.name = public_tunnel_name(config);
    policy.unix_sockets.push_back(own_control_socket());
    policy.pid = ::getpid();
    policy.pid_file = process.pid_file;
    if (process.status_file) policy.writable_files.push_back(process.status_file->path);
    if (process.metrics) policy.ports.push_back(process.metrics->port);
    if (!config.management || config.management->connects) return;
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
        service_.emplace(io, host, process, *config.management, config.process.status_version, startup);
        service_->management().state_changed();
    }
    report_suppressed_lines();
}

Operations::~Operations() {
    flush_log(true);
}

void Operations::begin(const Config& config, std::function<void()> proceed) {
    config_ = config.process;
    echo(config.echoes);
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
    if (!config_.pid_file.empty()) host_.call(request::WritePidFile{});
    write_status_file();
    startup_.ready();
}

void Operations::show_state(TunnelState state, std::string_view reason) {
    startup_.set_status(name_of(state), reason);
    if (std::exchange(state_, state) == state) return;
    if (state == TunnelState::connected) {
        ready_ ? write_status_file() : ready();
        log::info("Initialization Sequence Completed");
    }
    if (service_) management()->state_changed();
}

void Operations::echo(const std::vector<std::string>& lines) {
    for (const std::string& line : lines) {
        // Those are meant for the user. Others may hold a secret.
        if (line.starts_with("msg")) log::limited(log::Level::info, "echo: {}", line);
        if (service_) management()->echoed(line);
    }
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
