#include "app/ops/operations.hpp"

#include <unistd.h>

#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <tuple>

#include "app/ops/control_client.hpp"
#include "app/ops/logging.hpp"
#include "app/ops/management_service.hpp"
#include "app/ops/startup.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/config/config.hpp"
#include "core/status/control_dialogue.hpp"
#include "core/status/metrics.hpp"
#include "core/status/status_file.hpp"
#include "platform/clock.hpp"
#include "platform/host/host.hpp"

namespace vpn::app {
namespace {

constexpr Duration log_flush_period = 5s;

std::string public_tunnel_name(const Config& config) {
    return config.process.name.empty() ? "default" : config.process.name;
}

/// What is opened once for the life of the process.
using FixedSettings = std::tuple<std::optional<ManagementConfig>, std::optional<Endpoint>, std::string, bool,
                                 std::string, std::string, std::string>;

FixedSettings fixed_settings_of(const Config& config) {
    const ProcessConfig& process = config.process;
    return {config.management, process.metrics, config.log.file, config.log.syslog,
            process.user,      process.group,   process.chroot};
}

TunnelKind tunnel_kind_of(Role role) {
    if (role == Role::server) return TunnelKind::server;
    return role == Role::client ? TunnelKind::client : TunnelKind::point_to_point;
}

}  // namespace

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

class Operations::Parts final : public ControlledProcess {
public:
    Parts(asio::io_context& io, platform::Host& host, Startup& startup, const Config& config, SignalHandler on_signal)
        : io_{io},
          host_{host},
          startup_{startup},
          config_{config},
          on_signal_{std::move(on_signal)},
          name_{public_tunnel_name(config)},
          fixed_{fixed_settings_of(config)},
          status_timer_{io, [this] { write_status_file(); }},
          log_timer_{io, [this] { report_suppressed_lines(); }} {
        open_control_socket();
        if (config.process.metrics) open_metrics(*config.process.metrics);
        if (config.management) {
            service_.emplace(io, host, *this, *config.management, config.process.status_version,
                             startup.management_callers());
            service_->management().state_changed();
        }
        report_suppressed_lines();
    }
    Parts(const Parts&) = delete;
    Parts& operator=(const Parts&) = delete;
    ~Parts() override { flush_log(true); }

    [[nodiscard]] TunnelReport report(bool with_clients) const override {
        TunnelReport report = role != nullptr ? role->report(with_clients) : TunnelReport{};
        report.name = name_;
        report.pid = ::getpid();
        report.kind = tunnel_kind_of(config_.role);
        report.state = state_;
        report.reason = reason_;
        report.state_since = state_since_;
        return report;
    }

    void reload() override {
        if (role == nullptr || state_ == TunnelState::stopping) {
            throw Error{"the tunnel is starting or stopping", "try again in a moment"};
        }
        try {
            role->reload();
        } catch (const Error& error) {
            log::error("{}; carrying on with the old configuration", error.what());
            throw Error{error.what(), "the old configuration stays in force", error.code()};
        }
    }

    void apply_revocations(std::string_view path) override {
        if (role != nullptr) role->apply_revocations(path);
    }

    void kick(std::uint64_t client_id, bool halt) override {
        if (role != nullptr) role->kick(client_id, halt);
    }

    void signal(Signal signal) override {
        later([handler = on_signal_, signal] { handler(signal); });
    }
    [[nodiscard]] UnixTime unix_now() const override { return platform::unix_now(); }
    [[nodiscard]] std::string local_time(UnixTime time) const override { return platform::local_time(time); }

    void later(std::function<void()> action) { asio::post(io_, std::move(action)); }
    Management* management() { return service_ ? &service_->management() : nullptr; }
    [[nodiscard]] const Config& config() const { return config_; }

    void warn_of_unapplied_changes() const {
        if (fixed_settings_of(config_) == fixed_) return;
        log::warning(
            "changes to management, metrics, log, syslog, user, group and chroot take effect only when the process is "
            "restarted");
    }

    void ready() {
        if (std::exchange(ready_, true)) return;
        // Not sooner, or a second start that fails would overwrite and then remove the first one's file.
        if (const std::string& path = config_.process.pid_file; !path.empty()) {
            host_.write_file(path, fmt::format("{}\n", ::getpid()), true);
            host_.remove_at_exit(path);
        }
        write_status_file();
        startup_.ready();
    }

    void set_state(TunnelState state, std::string_view reason) {
        if (state == state_ && reason == reason_) return;
        const bool changed = state != state_;
        state_ = state;
        reason_ = reason;
        startup_.set_status(name_of(state), reason);
        if (!changed) return;

        state_since_ = platform::unix_now();
        if (state == TunnelState::connected) {
            ready_ ? write_status_file() : ready();
            log::info("Initialization Sequence Completed");
            startup_.connected();
        }
        if (service_) service_->management().state_changed();
    }

    TunnelControl* role = nullptr;

private:
    /// A tunnel is still of use without it, as on a read-only /run.
    void open_control_socket() {
        try {
            control_.emplace(io_, host_.listen_unix(startup_.control_socket(), false),
                             [this](Caller& caller) { return std::make_unique<ControlDialogue>(*this, caller); });
        } catch (const Error& error) {
            log::warning("{}; `vpn status` and `vpn down` will not find this tunnel", error.what());
        }
    }

    void open_metrics(const Endpoint& address) {
        metrics_.emplace(io_, listen_on_tcp(host_, address),
                         [this](Caller& caller) { return std::make_unique<MetricsDialogue>(*this, caller); });
    }

    void write_status_file() {
        const std::optional<StatusFileConfig>& file = config_.process.status_file;
        if (!file) return;
        status_timer_.set(deadline_after(platform::now(), file->interval));
        try {
            host_.write_file(file->path, format_status_file(*this, config_.process.status_version), false);
            status_fault_.clear();
        } catch (const Error& error) {
            if (status_fault_ != error.what()) log::warning("status: {}", error.what());
            status_fault_ = error.what();
        }
    }

    void report_suppressed_lines() {
        flush_log(false);
        log_timer_.set_after(log_flush_period);
    }

    asio::io_context& io_;
    platform::Host& host_;
    Startup& startup_;
    const Config& config_;
    SignalHandler on_signal_;
    std::string name_;
    FixedSettings fixed_;
    TunnelState state_ = TunnelState::starting;
    std::string reason_;
    UnixTime state_since_ = platform::unix_now();
    bool ready_ = false;
    std::string status_fault_;
    Timer status_timer_;
    Timer log_timer_;
    std::optional<LineServer> control_;
    std::optional<LineServer> metrics_;
    std::optional<ManagementService> service_;
};

Operations::Operations(asio::io_context& io, platform::Host& host, Startup& startup, const Config& config,
                       SignalHandler on_signal)
    : parts_{std::make_unique<Parts>(io, host, startup, config, std::move(on_signal))} {}

Operations::~Operations() = default;

void Operations::attach(TunnelControl& role) {
    parts_->role = &role;
    parts_->warn_of_unapplied_changes();
}

void Operations::detach() {
    parts_->role = nullptr;
    if (Management* management = parts_->management()) management->cancel_question();
}

void Operations::ready() {
    parts_->ready();
}

void Operations::set_state(TunnelState state, std::string_view reason) {
    parts_->set_state(state, reason);
}

void Operations::log_status() {
    const std::string status = format_status_file(*parts_, 1);
    for (const std::string_view line : split(status, '\n')) log::info("{}", line);
}

void Operations::hold(std::function<void()> proceed) {
    Management* management = parts_->management();
    if (management == nullptr) return parts_->later(std::move(proceed));
    if (management->holds()) {
        log::info("waiting for a management client to say 'hold release'");
        ready();  // whoever is to say it may be waiting for us to start
    }
    management->hold([this, action = std::move(proceed)] { parts_->later(action); });
}

bool Operations::asks_for_passwords() const {
    const std::optional<ManagementConfig>& config = parts_->config().management;
    return parts_->management() != nullptr && config && config->query_passwords;
}

void Operations::ask_password(PasswordRequest request, PasswordHandler handler) {
    ready();
    if (Management* management = parts_->management()) management->ask_password(std::move(request), std::move(handler));
}

void Operations::password_rejected(PasswordRequest::Realm realm, std::string_view challenge) {
    if (Management* management = parts_->management()) management->password_rejected(realm, challenge);
}

void Operations::show_info(std::string_view message) {
    if (Management* management = parts_->management()) management->show_info(message);
}

}  // namespace vpn::app
