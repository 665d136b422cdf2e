#include "core/tunnel/tunnel.hpp"

#include "core/base/log.hpp"
#include "core/client/static_peering.hpp"
#include "core/client/tls_client.hpp"
#include "core/tunnel/admission.hpp"
#include "core/tunnel/certificate_watch.hpp"
#include "core/tunnel/device.hpp"
#include "core/tunnel/dial.hpp"
#include "core/tunnel/login.hpp"
#include "core/tunnel/reload.hpp"
#include "crypto/tls/context.hpp"

namespace vpn {
namespace {

using peering::Ended;

/// A connection that ends sooner than this counts as a failure, so that a server that drops us is not hammered.
constexpr Duration shortest_good_connection = 3s;
/// A server that is only restarting is back by then.
constexpr Duration outage_before_withdrawal = 10s;
/// Once the path is back, TCP may wait about as long again as it was down before it tries the old connection.
constexpr Duration time_to_recover = 20s;
/// Joining a network is an address and then some routes, all within a moment.
constexpr Duration network_settling_time = 50ms;
/// How long a stopping server waits for its clients to acknowledge that they must reconnect.
constexpr Duration parting_time = 1s;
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

class Tunnel::Parts {
public:
    Parts(std::shared_ptr<const Config> config, Memory memory, Machine& machine, Switchboard& switchboard,
          Transmitter& transmitter, Instant now, Observer observer)
        : desk_{std::move(config), std::move(memory), machine, now},
          switchboard_{switchboard},
          transmitter_{transmitter},
          observer_{std::move(observer)} {
        if (!desk_.memory.has_run) desk_.memory.fixed_at_start = desk_.config->fixed;
        if (desk_.config->dials()) dial_.emplace(desk_, book_, logins_, device_);
        published_ = standing();
    }

private:
    friend class Tunnel;

    enum class Phase : std::uint8_t { held, starting, preparing, running, stopping, ended };

    /// With the one peer of a client or a point-to-point tunnel.
    struct Connection {
        peering::Connected terms;
        Endpoint remote;
        bool is_announced = false;  ///< its device has been ready
    };

    struct Stop {
        std::string cause;  ///< the scripts' $signal
        bool restarts = false;
        Instant parted_by;
        Instant scripts_due;  ///< when those that have not ended are given up
        bool is_hurried = false;
        bool closes_device = false;
    };

    [[nodiscard]] const Config& config() const { return *desk_.config; }
    [[nodiscard]] Instant now() const { return desk_.now; }
    [[nodiscard]] bool is_active() const { return peering_ && phase_ < Phase::stopping; }
    [[nodiscard]] bool has_clients() const { return config().role == Role::server && is_listening_; }
    void emit(Effect effect) { desk_.effects.push(std::move(effect)); }

    // Starting.
    void begin();
    void bind(std::size_t resolved = 0);
    void log_in();
    void prepare();
    void run();
    void open_device_early(std::shared_ptr<const Config> in_force);
    void log_remarks() const;

    // Inputs.
    void on(const input::Start&);
    void on(const input::Timeout&);
    void on(const input::Packet& packet);
    void on(const Notice& notice);
    void on(const input::Accepted& accepted) { peering_->handle_accepted(accepted.path, now()); }
    void on(const input::LinkUp& up);
    void on(const input::LinkFailed& failure) { dial_.value().handle(failure); }
    void on(const input::LinkDown& down);
    void on(const input::PortClosed& closed) { dial_.value().handle(closed); }
    void on(const input::Resolved& found) { desk_.lookups.deliver(found); }
    void on(const input::HostDone& done) { desk_.host_changes.deliver(done); }
    void on(const input::ScriptDone& done);
    void on(const input::Answer& answer) { logins_.handle(answer); }
    void on(const input::NetworkChanged&) { network_due_ = std::min(network_due_, now() + network_settling_time); }
    void on(const input::SetupUndone&) { repair_due_ = std::min(repair_due_, now() + network_settling_time); }
    void on(const input::DeviceLost&) { device_.recreate(); }
    void on(Signal signal);
    void on(const input::Reloaded& reloaded);
    void on(const input::Fault& fault);
    void on(const input::Kick& kick);
    void on(const input::ReloadOrder&);
    void on(const input::CheckRevocations& check);

    // The Peering's events.
    void on(const peering::Connected& connected);
    void on(const peering::Delayed& delayed);
    void on(const peering::Resumed& resumed);
    void on(const peering::InDoubt& doubt) { doubt_ = doubt.reason; }
    void on(const peering::Stalled&);
    void on(const peering::Recovered&);
    void on(const peering::LinkUnused& unused);
    void on(const peering::VerifyServer& request);
    void on(const peering::NeedLogin&);
    void on(const peering::Challenge& challenge);
    void on(Ended ended);

    // Coming back.
    void retry_login(const Ended& ended);
    void seek_login(bool beside_old_session, const std::function<void()>& step);
    void come_back(const Ended& ended, Duration lasted);
    void reconnect();
    void end_stall();
    void end_challenge();
    void follow_network();
    void withdraw_dns();
    void apply_revocations();
    void adopt(const Reload::Candidate& next, const std::map<ClientId, ClientSettings>& settings);

    // Stopping.
    void stop(std::string_view cause, bool restarts = false);
    void fail(const Error& error);
    void go_on_stopping();
    void exit();

    // After every input.
    void advance();
    bool take_event();
    void announce();
    void publish();

    [[nodiscard]] Endpoint outer_endpoint(const Path& path) const {
        return dial_ ? dial_->outer_endpoint(path) : path.remote;
    }
    [[nodiscard]] Duration script_time_limit() const { return config().scripts.time_limit.value_or(usual_script_time); }
    [[nodiscard]] Standing standing() const;
    [[nodiscard]] Instant next_timeout() const;

    Desk desk_;
    Switchboard& switchboard_;
    Transmitter& transmitter_;
    Observer observer_;

    Scripts scripts_{desk_};
    AddressBook book_{desk_};
    Logins logins_{desk_};
    Device device_{desk_, scripts_};
    Reload reload_{desk_, book_, logins_};
    std::optional<Dial> dial_;  ///< unless we listen
    std::unique_ptr<Peering> peering_;
    Server* server_ = nullptr;  ///< the peering, if it is one
    std::optional<Admission> admission_;
    std::optional<CertificateWatch> certificates_;

    Phase phase_ = Phase::held;
    bool is_listening_ = false;
    bool is_serving_ = false;  ///< a server of many, once its device has been ready
    std::optional<Connection> connection_;
    Instant changed_at_{};  ///< when that began, or the last one ended
    bool is_stalled_ = false;
    std::string doubt_;
    std::optional<std::string> challenge_;
    Standing unconnected_{TunnelState::waiting, "no peer has connected yet"};  ///< of an end that listens
    bool awaits_login_ = false;                                                ///< before it dials again
    std::optional<Error> login_fault_;  ///< of an attempt beside the old session, which may yet recover
    Instant login_fault_due_ = never;
    std::string verifying_;  ///< the lane of the only tls-verify whose verdict counts
    std::optional<Endpoint> told_ipchange_;
    Instant network_due_ = never;
    Instant repair_due_ = never;

    std::optional<Stop> stop_;
    std::optional<Error> fault_;
    Instant asked_to_end_at_ = never;

    Standing published_;
    UnixTime published_since_ = desk_.unix_now();
};

void Tunnel::Parts::on(const input::Start& /*start*/) {
    if (phase_ != Phase::held) return;
    phase_ = Phase::starting;
    desk_.memory.keys ? begin() : logins_.unlock_keys([this] { begin(); });
}

void Tunnel::Parts::begin() {
    log_remarks();
    const Peering::Wiring parts{config(), desk_.keys(), switchboard_, transmitter_, desk_.machine.unix_time({})};
    if (config().is_tls_server()) {
        auto server = std::make_unique<Server>(desk_.config, std::make_shared<const Keys>(desk_.keys()), switchboard_,
                                               transmitter_, parts.unix_time_at_boot);
        server_ = server.get();
        peering_ = std::move(server);
        admission_.emplace(desk_, scripts_, device_, *server_);
    } else if (config().mode == Mode::static_key) {
        peering_ = std::make_unique<StaticPeering>(parts, now());
    } else {
        peering_ = std::make_unique<TlsClient>(parts, logins_.credentials());
    }
    certificates_.emplace(desk_);
    bind();
}

void Tunnel::Parts::log_remarks() const {
    for (const std::string& note : config().notes) log::info("{}", note);
    for (const std::string& warning : config().warnings) log::warning("{}", warning);
    if (!desk_.keys().tls) return;
    for (const std::string& warning : desk_.keys().tls->warnings(desk_.unix_now())) log::warning("{}", warning);
}

void Tunnel::Parts::bind(std::size_t resolved) {
    std::vector<std::string> names;
    for (const ListenerConfig& listener : config().listeners) names.push_back(listener.host);
    for (const ConnectionConfig& remote : config().connections)
        names.push_back(remote.bind.value_or(LocalBinding{}).host);
    for (; resolved < names.size(); ++resolved) {
        const std::string& name = names[resolved];
        const auto earlier = names.begin() + static_cast<std::ptrdiff_t>(resolved);
        if (name.empty() || literal_address(name) || std::find(names.begin(), earlier, name) != earlier) continue;
        return book_.look_up(
            {.name = name, .done = [this, name, resolved](const std::string& problem) {
                 if (phase_ != Phase::starting) return;
                 if (!book_.addresses(name).empty()) return bind(resolved + 1);
                 throw Error{fmt::format("cannot use the local address '{}': {}", name, problem), "check --local"};
             }});
    }
    std::vector<effect::HostChange> changes;
    // An end that dials has names to resolve first, and leaves this to its Dial.
    if (config().routing.kill_switch && !dial_) changes.emplace_back(request::EngageKillSwitch{});
    for (std::size_t index = 0; const ListenerConfig& listener : config().listeners) {
        SocketRequest socket{listener.transport, {{listener.family.value_or(Family::v6)}, listener.port}};
        if (!listener.host.empty()) socket.local = book_.local_endpoint(listener.host, listener.port, listener.family);
        const IpAddress& address = socket.local.address;
        socket.dual_stack = !address.is_v4() && address.is_unspecified() && !listener.ipv6_only;
        socket.listen = listener.transport == Transport::tcp;
        changes.emplace_back(effect::Bind{index++, socket});
        for (const std::string& caller : listener.callers) book_.look_up({caller});
    }
    desk_.apply(std::move(changes), [this](const input::HostDone& done) {
        Desk::require_success(done);
        if (phase_ == Phase::starting) log_in();
    });
}

/// Asked before dialling, so that the server does not time out while the user types.
void Tunnel::Parts::log_in() {
    const CredentialsConfig& credentials = config().credentials;
    if (server_ != nullptr || !credentials.use_password || !credentials.auth_token.empty()) return prepare();
    logins_.obtain([this] { prepare(); });
}

void Tunnel::Parts::prepare() {
    phase_ = Phase::preparing;
    // A full tunnel or its DNS would swallow the lookup of the peer's name; such a device waits for the link.
    const RoutingConfig& routing = config().routing;
    const bool takes_dns = routing.redirect_ipv4 || routing.redirect_ipv6 || !config().dns.effective().servers.empty();
    if (!dial_ || !takes_dns) open_device_early(desk_.config);
}

/// With nothing to pull, the device need not wait for the peer.
void Tunnel::Parts::open_device_early(std::shared_ptr<const Config> in_force) {
    const bool waits = config().role == Role::client || (config().scripts.delay_up && config().role != Role::server);
    if (!waits && !device_.is_wanted()) device_.want(std::move(in_force));
}

void Tunnel::Parts::run() {
    phase_ = Phase::running;
    if (dial_) {
        dial_->await_answer();
        dial_->start();
    } else if (!std::exchange(is_listening_, true)) {
        emit(effect::Listen{});
        if (server_ == nullptr || device_.is_wanted()) emit(effect::Announce{server_ ? "" : config().data.cipher});
    }
    if (config().role != Role::server) emit(effect::Ready{});
    if (std::exchange(desk_.memory.restart_again, false)) reload_.begin(Reload::Cause::signal);
}

void Tunnel::Parts::on(const input::Timeout& /*timeout*/) {
    if (peering_ && now() >= peering_->next_timeout()) peering_->handle_timeout(now());
    if (admission_) admission_->handle_timeout();
    if (!is_active()) return;
    if (now() >= reload_.restart_due()) return stop("sighup", true);
    if (desk_.is_due(login_fault_due_)) throw Error{login_fault_.value()};
    if (desk_.is_due(repair_due_)) device_.repair();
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
    if (notice.kind == Notice::Kind::moved && connection_) connection_->remote = notice.path.remote;
}

void Tunnel::Parts::on(const input::LinkUp& up) {
    const std::optional<std::size_t> entry = dial_.value().handle(up);
    if (!entry) return;
    if (!device_.is_wanted()) open_device_early(std::make_shared<const Config>(select_connection(config(), *entry)));
    if (config().mode == Mode::static_key && device_.is_ready()) emit(effect::Announce{config().data.cipher});
    peering_->handle_dialled(up.path, *entry, now());
}

void Tunnel::Parts::on(const input::LinkDown& down) {
    if (dial_) dial_->close(down.link);
    peering_->handle_link_down(down.link, now());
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
        signal = remap == OnUsr1::reload ? Signal::hup : Signal::term;
    }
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
        if (is_active() || reload_.plans_restart()) reload_.begin(Reload::Cause::signal);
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
    certificates_.emplace(desk_);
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

void Tunnel::Parts::on(const peering::Connected& connected) {
    const bool is_same = connection_ && connection_->terms.path == connected.path;
    if (connection_ && !is_same) device_.interrupt("ping-restart");
    if (!is_same) logins_.stop_asking();  // on behalf of an attempt that has lost
    awaits_login_ = awaits_login_ && is_same;
    connection_ = {connected, outer_endpoint(connected.path), is_same && connection_->is_announced && !is_stalled_};
    end_stall();
    doubt_.clear();
    end_challenge();
    if (server_ == nullptr) apply_revocations();  // since its handshake
    if (!connection_) return;
    changed_at_ = now();
    logins_.accepted();
    if (dial_) dial_->succeeded(connected.path);

    const std::string_view name = connected.identity ? connected.identity->common_name() : "";
    const std::string who = name.empty() ? "" : fmt::format("'{}' at ", name);
    if (server_ == nullptr) log::info("connected to {}{}", who, connection_->remote);
    device_.want(connected.config, {connection_->remote, connected.identity});
}

void Tunnel::Parts::on(const peering::Delayed& delayed) {
    if (dial_) dial_->handle(delayed);
}

void Tunnel::Parts::on(const peering::Resumed& resumed) {
    if (dial_) dial_->handle(resumed);
}

void Tunnel::Parts::on(const peering::Stalled& /*stalled*/) {
    unconnected_ = {TunnelState::reconnecting, "the peer has stopped answering"};
    is_stalled_ = true;
    if (!dial_) return log::warning("{}", unconnected_.reason);
    dial_->complain(unconnected_.reason + "; connecting anew");
    dial_->start();
}

void Tunnel::Parts::on(const peering::Recovered& /*recovered*/) {
    log::info("the peer answers again");
    end_stall();
    end_challenge();
    if (dial_) connection_ ? dial_->succeeded(connection_->terms.path) : dial_->cancel();  // or it is still in doubt
}

/// Its answer must not go to another session.
void Tunnel::Parts::end_challenge() {
    if (std::exchange(challenge_, std::nullopt)) logins_.stop_asking();
}

void Tunnel::Parts::end_stall() {
    is_stalled_ = false;
    login_fault_due_ = never;
}

void Tunnel::Parts::on(const peering::LinkUnused& unused) {
    if (dial_) return dial_->close(unused.link);
    const bool is_listener = server_ == nullptr && config().listeners.front().transport == Transport::udp;
    if (!is_listener) emit(effect::CloseLink{unused.link});
}

void Tunnel::Parts::on(const peering::VerifyServer& request) {
    Environment environment;
    describe_process(environment, config(), desk_.machine);
    describe_certificates(environment, *request.identity);
    describe_endpoint(environment, "untrusted", outer_endpoint(request.path));
    environment.emplace_back("common_name", request.identity->common_name());
    scripts_.abandon(std::exchange(verifying_, fmt::format("verify {}", desk_.new_ticket())));
    scripts_.verify_chain(verifying_, request.identity, environment,
                          [this, lane = verifying_, identity = request.identity](const ScriptResult& result) {
                              if (lane != verifying_) return;
                              if (!result.success) log::warning("the tls-verify script {}", result.problem);
                              peering_->approve_server(*identity, result.success, now());
                          });
}

void Tunnel::Parts::on(const peering::NeedLogin& /*request*/) {
    seek_login(dial_ && ((connection_ && dial_->attempted_path()) || dial_->awaits_verdict()),
               [this] { logins_.obtain([this] { peering_->handle_timeout(now()); }); });
}

/// A one-time code, or a password that was not kept, is good only for the session that has it.
void Tunnel::Parts::seek_login(bool beside_old_session, const std::function<void()>& step) try {
    step();
} catch (const Error& error) {
    if (!beside_old_session) throw;
    log::limited(log::Level::warning, "staying with the old session, since a new one fails: {}", error.what());
    awaits_login_ = false;
    login_fault_ = error;
    if (is_stalled_) login_fault_due_ = std::min(login_fault_due_, now() + time_to_recover);
}

void Tunnel::Parts::on(const peering::Challenge& challenge) {
    challenge_ = challenge.prompt;
    if (challenge.kind == peering::Challenge::Kind::url) {
        log::warning("to finish logging in, open {}", challenge.prompt);
        return emit(effect::ShowInfo{"WEB_AUTH::" + challenge.prompt});
    }
    logins_.ask_code(challenge.prompt, challenge.echo,
                     [this](const crypto::SecretText& answer) { peering_->answer_challenge(answer, now()); });
}

void Tunnel::Parts::on(Ended ended) {
    using Cause = Ended::Cause;
    if (dial_) ended.reason = dial_->handle(ended);
    end_challenge();
    Duration lasted{};
    if (!ended.still_connected) {
        if (connection_) lasted = std::max(now() - std::exchange(changed_at_, now()), Duration{1});
        connection_.reset();
        doubt_.clear();
        end_stall();
    }

    if (ended.cause == Cause::halt) throw Error{ended.reason, ""};
    const bool is_unreachable = ended.cause == Cause::no_answer && config().mode != Mode::static_key &&
                                !ended.still_connected && !(dial_ && dial_->awaits_verdict());
    if (config().dial.exit_on_tls_failure && (is_unreachable || ended.cause == Cause::tls_failed)) {
        throw Error{ended.reason, "giving up, as tls-exit says",
                    is_unreachable ? ExitCode::unreachable : ExitCode::auth_failed};
    }
    if (ended.cause == Cause::idle) {
        log::info("{}: stopping", ended.reason);
        return stop("inactive");
    }
    if (ended.cause != Cause::auth_failed) return come_back(ended, lasted);
    seek_login(ended.still_connected, [&] { retry_login(ended); });
}

void Tunnel::Parts::retry_login(const Ended& ended) {
    const Seconds pause = logins_.rejected(ended);
    unconnected_ = {TunnelState::reconnecting, ended.reason};
    if (!dial_) return log::warning("{}", ended.reason);
    dial_->cancel();
    dial_->complain(ended.reason, true);
    const auto redial = [this, pause, reason = ended.reason] {
        awaits_login_ = false;
        // A challenge is known only to the server that made it.
        dial_->redial(pause > Seconds::zero() ? Advance::next_address : Advance::same_address, reason, pause);
    };
    awaits_login_ = true;
    config().credentials.use_password ? logins_.obtain(redial) : redial();
}

void Tunnel::Parts::come_back(const Ended& ended, Duration lasted) {
    using OnUsr1 = DialConfig::OnUsr1;
    const OnUsr1 remap = config().dial.on_usr1;
    if (remap == OnUsr1::stop) throw Error{ended.reason, "giving up, as remap-usr1 says", ExitCode::unreachable};
    if (reload_.plans_restart()) return;
    if (lasted > Duration::zero() && remap == OnUsr1::reload) {
        reload_.begin(Reload::Cause::signal);
    } else if (lasted > Duration::zero()) {
        device_.interrupt(ended.cause == Ended::Cause::link_lost ? "connection-reset" : "ping-restart");
    }
    if (!dial_) {
        if (server_ == nullptr) log::limited(log::Level::info, "{}", ended.reason);
        unconnected_ = {server_ == nullptr ? TunnelState::waiting : TunnelState::reconnecting, ended.reason};
        return;
    }
    if (!connection_) dial_->await_answer();
    dial_->complain(ended.reason);
    if (ended.still_trying || awaits_login_) return;
    const bool was_good = lasted >= shortest_good_connection;
    if (was_good && !ended.backoff && ended.advance != Advance::next_remote) return dial_->start();
    dial_->redial(ended.advance, ended.reason, ended.backoff);
}

void Tunnel::Parts::reconnect() {
    if (server_ != nullptr) {
        std::vector<ClientId> clients;
        server_->for_each_client([&](const ClientInfo& client, const Peer&) { clients.push_back(client.id); });
        for (const ClientId id : clients) server_->kick(id, now());
        return;
    }
    if (phase_ < Phase::preparing) return;
    if (dial_) dial_->cancel();
    peering_->disconnect(now());
    connection_.reset();
    doubt_.clear();
    end_challenge();
    end_stall();
    changed_at_ = now();
    desk_.memory.has_run = true;
    config().device.persist ? device_.interrupt("sigusr1") : device_.close("sigusr1");
    if (!awaits_login_) prepare();
}

void Tunnel::Parts::follow_network() {
    log::detail("the network has changed");
    device_.refresh_routes();
    peering_->handle_network_change(now());
    if (dial_) dial_->handle_network_change(connection_ ? std::optional{connection_->terms.path} : std::nullopt);
}

/// The server may have moved, and its new address cannot be learnt while DNS leads into the dead tunnel.
void Tunnel::Parts::withdraw_dns() {
    const bool must_hold = config().device.persist || config().routing.kill_switch;
    if (must_hold || !device_.is_wanted() || config().role != Role::client) return;
    if (connection_ || now() - changed_at_ < outage_before_withdrawal) return;
    if (!desk_.machine.default_gateway(Family::v4) && !desk_.machine.default_gateway(Family::v6)) return;
    log::warning(
        "no server answers and names do not resolve, so the tunnel's routes and DNS are withdrawn until one does; "
        "persist-tun or --kill-switch would keep them");
    device_.close("ping-restart");
}

void Tunnel::Parts::on(const input::Fault& fault) {
    fail(fault.error);
    if (fault.host_lost) exit();
}

void Tunnel::Parts::fail(const Error& error) {
    if (fault_) return log::detail("while stopping: {}", error.what());
    fault_ = error;
    stop("error");
}

void Tunnel::Parts::stop(std::string_view cause, bool restarts) {
    if (stop_) {
        stop_->restarts = false;
        return;
    }
    phase_ = Phase::stopping;
    stop_ = {std::string{cause}, restarts, now() + parting_time, now() + script_time_limit()};
    if (dial_) dial_->cancel();
    logins_.stop_asking();
    // A server's device stays for its client-disconnect scripts, and any other is set up no further.
    if (!has_clients()) device_.close(cause);
    if (peering_) peering_->disconnect(now());
}

void Tunnel::Parts::go_on_stopping() {
    Stop& stop = stop_.value();
    const bool awaits_clients = has_clients() && !stop.closes_device;  // the device's few scripts each have their time
    if (desk_.is_due(stop.scripts_due) && scripts_.unfinished() > 0 && (awaits_clients || stop.is_hurried)) {
        log::warning("giving up {} scripts that have not ended", scripts_.unfinished());
        scripts_.abandon_all();
    }
    const bool is_parting = server_ != nullptr && server_->session_count() > 0 && now() < stop.parted_by;
    if (is_parting || scripts_.unfinished() > 0) return;
    if (!std::exchange(stop.closes_device, true)) {
        if (admission_) admission_->save_pool();
        device_.close(stop.cause);
        device_.advance();
    }
    if (device_.is_busy()) return;
    if (!stop.restarts) return exit();
    phase_ = Phase::ended;
    reload_.restart();
}

void Tunnel::Parts::exit() {
    phase_ = Phase::ended;
    if (config().routing.kill_switch) {
        // A start that never worked leaves the host as it found it.
        if (asked_to_end_at_ != never || !desk_.memory.kill_switch_guards) {
            desk_.apply({request::LiftKillSwitch{}});
        } else {
            log::warning("the kill switch stays on; 'vpn down' lifts it");
        }
    }
    publish();
    emit(effect::Exit{fault_});
}

void Tunnel::Parts::advance() {
    if (phase_ == Phase::ended) return;
    while (take_event()) continue;
    if (dial_ && dial_->take_names_failing()) withdraw_dns();
    device_.advance();
    if (phase_ == Phase::preparing && !device_.is_busy()) run();
    if (phase_ == Phase::running && device_.is_ready()) announce();
    publish();
    if (phase_ == Phase::stopping) go_on_stopping();
}

bool Tunnel::Parts::take_event() {
    if (const auto event = server_ != nullptr ? server_->poll_client_event() : std::nullopt) {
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
    if (!std::exchange(connection_->is_announced, true)) emit(effect::Announce{connection_->terms.cipher});
    const Endpoint& remote = connection_->remote;
    if (!config().scripts.has(Hook::ipchange) || !scripts_.is_idle("ipchange")) return;
    if (std::exchange(told_ipchange_, remote) == remote) return;
    Environment environment = device_.environment(Hook::ipchange);
    std::erase_if(environment, [](const auto& variable) { return variable.first.starts_with("trusted_"); });
    describe_endpoint(environment, "trusted", remote);
    scripts_.run("ipchange", {Hook::ipchange, {remote.address.to_string(), std::to_string(remote.port)}, environment});
}

void Tunnel::Parts::publish() {
    const Standing latest = standing();
    if (latest == published_) return;
    if (std::exchange(published_, latest).state != latest.state) published_since_ = desk_.unix_now();
    if (latest.state == TunnelState::connected) desk_.memory.kill_switch_guards = true;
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
    return std::min({next, reload_.restart_due(), login_fault_due_, repair_due_, network_due_,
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
    AddressBook& book = parts_->book_;
    const std::vector<std::string>& hosts = config().listeners.at(listener).callers;
    const auto is_caller = [&](const std::string& host) {
        return std::ranges::count(book.addresses(host), caller.address) > 0;
    };
    if (hosts.empty() || std::ranges::any_of(hosts, is_caller)) return true;
    log::limited(log::Level::warning, "{}: turned away, since `remote` names another host", caller);
    if (!book.is_idle()) return false;
    for (const std::string& host : hosts) {
        book.look_up({.name = host, .done = [host](const std::string& problem) {
                          if (problem.empty()) return;
                          log::limited(log::Level::warning, "cannot resolve '{}': {}", host, problem);
                      }});
    }
    return false;
}

TunnelReport Tunnel::report(bool with_clients) const {
    const Parts& parts = *parts_;
    const Standing standing = parts.standing();
    TunnelReport report{.state = standing.state, .reason = standing.reason, .state_since = parts.published_since_};
    const Role role = config().role;
    report.kind = role == Role::server   ? TunnelKind::server
                  : role == Role::client ? TunnelKind::client
                                         : TunnelKind::point_to_point;
    report.device = parts.device_.name();
    report.addresses = parts.device_.addresses();
    report.traffic = parts.switchboard_.totals();
    if (const auto& keys = parts.desk_.memory.keys; keys && keys->tls) report.expiries = keys->tls->expiries();
    if (!config().listeners.empty()) report.transport = config().listeners.front().transport;
    if (role == Role::server && parts.admission_) {
        report.client_count = parts.server_->client_count();
        if (with_clients) report.clients = parts.admission_->report_clients(parts.switchboard_);
    }
    const Peer* peer = parts.peering_ ? parts.peering_->peer() : nullptr;
    std::optional<Path> path = peer != nullptr ? peer->path() : std::nullopt;
    if (!path && parts.dial_) path = parts.dial_->attempted_path();
    if (path) {
        report.peer = parts.outer_endpoint(*path);
        report.transport = path->transport;
    }
    if (peer != nullptr) report.cipher = peer->options().cipher;
    return report;
}

}  // namespace vpn
