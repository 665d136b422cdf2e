#include "core/tunnel/tunnel.hpp"

#include "core/base/log.hpp"
#include "core/doctor/subject.hpp"
#include "core/tunnel/tunnel_parts.hpp"
#include "crypto/tls/context.hpp"

namespace vpn {
namespace {

/// Joining a network is an address and then some routes, all within a moment.
constexpr Duration network_settling_time = 50ms;
/// One that is sent to a process and to its group, as by timeout(1), comes twice.
constexpr Duration same_signal_within = 100ms;
/// A stop that fails as often is left to the helper.
constexpr int most_faults_in_a_row = 16;

}  // namespace

SwitchboardOptions switchboard_options(const Config& config) {
    SwitchboardOptions options{.format = config.mode == Mode::static_key ? WireFormat::static_key : WireFormat::tls,
                               .tap = config.device.type == DeviceType::tap,
                               .client_to_client = config.server.client_to_client,
                               .max_macs_per_peer = config.server.max_routes_per_client};
    if (config.role == Role::server && config.routing.block_ipv6) {
        const auto& own = config.device.ipv6;
        options.ipv6_refuser =
            own && own->peer ? own->peer : IpAddress::parse("fe80::7");  // as OpenVPN's manual has it
    }
    return options;
}

void Tunnel::Parts::on(const input::NetworkChanged& /*change*/) {
    network_due_ = std::min(network_due_, now() + network_settling_time);
}

void Tunnel::Parts::on(const input::Timeout& /*timeout*/) {
    if (peering_ && now() >= peering_->next_timeout()) peering_->handle_timeout(now());
    if (admission_) admission_->handle_timeout();
    if (!is_active()) return;
    if (now() >= reload_.restart_due()) return stop("sighup", true);
    if (desk_.is_due(login_fault_due_)) throw Error{login_fault_.value()};
    signer_.handle_timeout();
    if (desk_.is_due(network_due_)) follow_network();
    if (certificates_ && certificates_->handle_timeout()) apply_revocations();
    if (dial_) dial_->handle_timeout();
}

void Tunnel::Parts::on(const input::Packet& packet) {
    if (dial_) dial_->handle(packet);
    peering_->handle_packet(packet.path, packet.bytes, now());
}

void Tunnel::Parts::on(const Notice& notice) {
    if (!peering_) return;
    peering_->handle_notice(notice, now());
    if (notice.kind != Notice::Kind::moved || !connection_) return;
    connection_->remote = outer_endpoint(notice.path);
    spare_peer();
}

void Tunnel::Parts::on(const input::LinkUp& up) {
    const std::optional<std::size_t> entry = dial_.value().handle(up);
    if (!entry) return;
    open_device_early(entry);
    if (config().mode == Mode::static_key && device_.is_ready()) emit(effect::Announce{config().data.cipher});
    peering_->handle_dialled(up.path, *entry, now());
}

void Tunnel::Parts::on(const input::LinkDown& down) {
    if (dial_) dial_->close(down.link);
    peering_->handle_link_down(down.link, now());
}

void Tunnel::Parts::on(const input::NamesServed& served) {
    if (server_ != nullptr) server_->offer_name_server(served.address);
}

void Tunnel::Parts::on(const input::ScriptDone& done) {
    // A stop waits for any number of scripts that work, and once for those that hang.
    if (stop_ && !stop_->is_hurried && done.result.success) stop_->scripts_due = now() + script_time_limit();
    scripts_.handle(done);
}

void Tunnel::Parts::on(Signal signal) {
    using OnUsr1 = DialConfig::OnUsr1;
    const OnUsr1 remap = config().dial.on_usr1;
    if (signal == Signal::usr1 && remap != OnUsr1::reconnect) {
        // It may stand for a front end that has crashed.
        signal = remap == OnUsr1::reload ? Signal::hup : Signal::abandon;
        if (signal == Signal::abandon) log::info("SIGUSR1 received: stopping");
    }
    if (signal == Signal::abandon) return stop("sigterm");
    if (signal == Signal::interrupt || signal == Signal::term) {
        const bool is_again = asked_to_end_at_ != never;
        if (is_again && now() < asked_to_end_at_ + same_signal_within) return;
        asked_to_end_at_ = now();
        log::info("{} received: stopping{}", signal == Signal::interrupt ? "SIGINT" : "SIGTERM",
                  is_again ? " without waiting for scripts" : "");
        stop(signal == Signal::interrupt ? "sigint" : "sigterm");
        if (!is_again) return;
        stop_.value().is_hurried = true;
        stop_->scripts_due = now();
    } else if (signal == Signal::hup) {
        if (is_active() || reload_.plans_restart()) return reload_.begin(Reload::Cause::signal);
        if (phase_ == Phase::starting) is_hup_waiting_ = true;
    } else if (is_active() && signal == Signal::usr2) {
        emit(effect::LogStatus{});
    } else if (is_active()) {
        log::info("SIGUSR1 received: reconnecting");
        reconnect();
    }
}

void Tunnel::Parts::on(const input::Kick& kick) {
    if (server_ != nullptr) server_->kick(kick.client, now(), kick.halt);
}

void Tunnel::Parts::on(const input::ReloadOrder& /*order*/) {
    const bool is_settled = is_active() && (server_ == nullptr || (phase_ == Phase::running && !device_.is_busy()));
    if (is_settled || (stop_ && stop_->restarts)) return reload_.begin(Reload::Cause::order);
    emit(effect::Outcome{Error{"the tunnel is starting or stopping", "try again in a moment"}});
}

/// All that may fail comes before the first change.
void Tunnel::Parts::on(const input::Reloaded& reloaded) {
    const std::optional<Reload::Candidate> next = reload_.handle(reloaded);
    if (!next) return;
    try {
        device_.change_in_place(next->config,
                                [this, next, settings = admission_.value().reread_settings(*next->config)](
                                    const std::optional<Error>& error) {
                                    if (!error) adopt(*next, settings);
                                    reload_.finish(error);
                                });
    } catch (const Error& error) {
        reload_.finish(error);
    }
}

void Tunnel::Parts::adopt(const Reload::Candidate& next, const std::map<ClientId, ClientSettings>& settings) {
    desk_.config = next.config;
    desk_.memory.keys = next.keys;
    switchboard_.set_options(switchboard_options(config()));
    server_->reconfigure(next.config, std::make_shared<const Keys>(next.keys));
    admission_.value().note_reload();
    certificates_.emplace(desk_, server_);
    server_->drop_revoked(now());
    server_->update_settings(settings, now());
    log::info("the configuration is reloaded");
    log_remarks();
}

void Tunnel::Parts::on(const input::CheckRevocations& check) {
    if (!is_active() || !certificates_) return emit(effect::Outcome{});
    if (certificates_->look()) apply_revocations();
    emit(effect::Outcome{certificates_->fault_of(check.path)});
}

void Tunnel::Parts::apply_revocations() {
    if (server_ != nullptr) return server_->drop_revoked(now());
    const auto identity = connection_ ? connection_->terms.identity : nullptr;
    if (!identity || !desk_.keys().tls->is_revoked(*identity)) return;
    log::warning("the server's certificate has been revoked");
    reconnect();
}

void Tunnel::Parts::advance() {
    if (phase_ == Phase::ended) return;
    while (take_event()) continue;
    device_.advance();
    if (phase_ == Phase::preparing && !device_.is_busy()) run();
    if (phase_ == Phase::running && device_.is_ready()) announce();
    publish();
    if (awaits_proof_ && published_.state == TunnelState::connected && peering_->is_path_checked()) {
        awaits_proof_ = false;
        emit(effect::Proven{});
    }
    if (phase_ == Phase::stopping) go_on_stopping();
}

bool Tunnel::Parts::take_event() {
    if (const auto event = server_ != nullptr ? server_->poll_client_event() : std::nullopt) {
        const auto* joined = std::get_if<server::Joined>(&*event);
        if (joined != nullptr && certificates_) certificates_->warn_if_expiring(*joined->client);
        if (!observer_.on_client || !observer_.on_client(*event)) admission_.value().handle(*event);
        return true;
    }
    const auto event = peering_ ? peering_->poll_event() : std::nullopt;
    if (!event) return false;
    if (observer_.on_peering) observer_.on_peering(*event);
    if (is_active() || std::holds_alternative<peering::LinkUnused>(*event)) {
        std::visit([this](const auto& each) { this->on(each); }, *event);
    }
    return true;
}

void Tunnel::Parts::announce() {
    is_serving_ = config().role == Role::server;
    if (!connection_) return;
    if (!std::exchange(connection_->is_announced, true)) {
        emit(effect::Announce{connection_->terms.cipher});
        if (awaits_proof_) peering_->check_path(now());
    }
    const Endpoint& remote = connection_->remote;
    if (!config().scripts.has(Hook::ipchange) || !scripts_.is_idle("ipchange")) return;
    if (std::exchange(told_ipchange_, remote) == remote) return;
    Environment environment = device_.environment(Hook::ipchange);
    std::erase_if(environment, [](const auto& variable) { return variable.first.starts_with("trusted_"); });
    describe_endpoint(environment, "trusted", remote);
    scripts_.run("ipchange",
                 {Script{Hook::ipchange, {remote.address.to_string(), std::to_string(remote.port)}, environment}});
}

void Tunnel::Parts::publish() {
    const Standing latest = standing();
    if (latest == published_) return;
    if (std::exchange(published_, latest).state != latest.state) published_since_ = desk_.unix_now();
    if (latest.state == TunnelState::connected) desk_.memory.has_connected = desk_.memory.kill_switch_guards = true;
    emit(effect::StateChanged{latest.state, latest.reason});
}

Standing Tunnel::Parts::standing() const {
    if (stop_) return {stop_->restarts ? TunnelState::reconnecting : TunnelState::stopping};
    if (is_serving_) return {TunnelState::connected};
    if (phase_ != Phase::running || config().role == Role::server) {
        return {desk_.memory.has_run ? TunnelState::reconnecting : TunnelState::starting};
    }
    if (connection_ && !is_stalled_ && (!dial_ || dial_->is_idle())) {
        return {connection_->is_announced ? TunnelState::connected : TunnelState::authenticating};
    }
    if (challenge_) return {TunnelState::auth_pending, *challenge_};
    if (!doubt_.empty() && !is_stalled_) return {TunnelState::waiting, doubt_};
    return dial_ ? dial_->standing() : unconnected_;
}

Instant Tunnel::Parts::next_timeout() const {
    if (phase_ == Phase::ended) return never;
    Instant next = std::min({device_.next_timeout(), peering_ ? peering_->next_timeout() : never,
                             admission_ ? admission_->next_timeout() : never});
    if (stop_) return std::min({next, stop_->scripts_due, now() < stop_->parted_by ? stop_->parted_by : never});
    if (!is_active()) return next;
    return std::min({next, reload_.restart_due(), login_fault_due_, network_due_, signer_.next_timeout(),
                     certificates_ ? certificates_->next_timeout() : never, dial_ ? dial_->next_timeout() : never});
}

Tunnel::Tunnel(std::shared_ptr<const Config> config, Memory memory, Machine& machine, Switchboard& switchboard,
               Transmitter& transmitter, Instant now, Observer observer)
    : parts_{std::make_unique<Parts>(std::move(config), std::move(memory), machine, switchboard, transmitter, now,
                                     std::move(observer))} {}

Tunnel::~Tunnel() = default;

void Tunnel::handle(const Input& input, Instant now) {
    Parts& parts = *parts_;
    if (parts.phase_ == Parts::Phase::ended) return;
    parts.desk_.now = now;
    const auto succeeds = [&](const auto& step) {
        try {
            step();
            return true;
        } catch (const std::exception& fault) {
            parts.fail(error_of(fault));
            return false;
        }
    };
    if (parts.server_ != nullptr) parts.server_->follow_wall_clock(parts.desk_.machine.unix_time({}));
    succeeds([&] { std::visit([&](const auto& each) { parts.on(each); }, input); });
    for (int faults = 1; !succeeds([&] { parts.advance(); }); ++faults) {
        if (faults == most_faults_in_a_row) parts.exit();
    }
}

std::optional<Effect> Tunnel::poll() {
    return parts_->desk_.effects.pop();
}

Instant Tunnel::next_timeout() const {
    return parts_->next_timeout();
}

const Config& Tunnel::config() const {
    return parts_->config();
}

Server* Tunnel::server() {
    return parts_->server_;
}

/// A name is looked up again whenever a stranger calls, as that may be the peer at a new address.
bool Tunnel::admits(std::size_t listener, const Endpoint& caller) {
    const AddressBook& book = parts_->book_;
    const std::vector<std::string>& hosts = config().listeners.at(listener).callers;
    const auto is_caller = [&](const std::string& host) {
        return std::ranges::count(book.addresses(host), caller.address) > 0;
    };
    if (hosts.empty() || std::ranges::any_of(hosts, is_caller)) return true;
    log::limited(log::Level::warning, "{}: turned away, since `remote` names another host", caller);
    if (book.is_idle()) parts_->look_up_callers(config().listeners[listener]);
    return false;
}

TunnelReport Tunnel::report(bool with_clients, Instant now) const {
    const Parts& parts = *parts_;
    const Standing standing = parts.standing();
    TunnelReport report{.state = standing.state, .reason = standing.reason, .state_since = parts.published_since_};
    const Role role = config().role;
    report.kind = role == Role::server   ? TunnelKind::server
                  : role == Role::client ? TunnelKind::client
                                         : TunnelKind::point_to_point;
    parts.device_.describe(report, with_clients);
    report.traffic = parts.switchboard_.totals();
    if (const auto& keys = parts.desk_.memory.keys; keys && keys->tls) report.expiries = keys->tls->expiries();
    if (!config().listeners.empty()) report.transport = config().listeners.front().transport;
    if (role == Role::server && parts.admission_) {
        report.client_count = parts.server_->client_count();
        if (with_clients) report.clients = parts.admission_->report_clients(parts.switchboard_, now);
        for (const ClientReport& client : report.clients) {
            report.rates = {report.rates.in + client.rates.in, report.rates.out + client.rates.out};
        }
    }
    if (parts.server_ != nullptr) report.failed_logins = parts.server_->failed_logins();
    const Peer* peer = parts.peering_ ? parts.peering_->peer() : nullptr;
    std::optional<Path> path = peer != nullptr ? peer->path() : std::nullopt;
    if (!path && parts.dial_) path = parts.dial_->attempted_path();
    if (path) {
        report.peer = parts.outer_endpoint(*path);
        report.transport = path->transport;
    }
    if (peer != nullptr) {
        report.cipher = peer->options().cipher;
        report.line = peer->line_stats();
        report.rates = peer->rates(now);
        report.path_mtu = peer->path_mtu(now);
    }
    return report;
}

doctor::Subject Tunnel::examine(const TunnelReport& report, UnixTime now) const {
    const Parts& parts = *parts_;
    doctor::Subject subject;
    subject.take(parts.connection_ ? *parts.connection_->terms.config : config(),
                 parts.device_.plan().value_or(DevicePlan{}));
    subject.take(report, now);
    subject.is_path_checked = parts.peering_ && parts.peering_->is_path_checked();
    if (const auto& keys = parts.desk_.memory.keys; keys && config().mode == Mode::tls)
        subject.certificate_warnings = keys->tls->warnings(now);
    if (const auto theirs = parts.peering_ ? parts.peering_->server_time_at_boot() : std::nullopt)
        subject.peer_clock_lead = *theirs - parts.desk_.machine.unix_time({});
    return subject;
}

}  // namespace vpn
