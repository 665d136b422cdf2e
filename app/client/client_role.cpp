#include "app/client/client_role.hpp"

#include "app/client/attempt.hpp"
#include "app/client/login_source.hpp"
#include "app/client/peer_scripts.hpp"
#include "app/ops/operations.hpp"
#include "app/tunnel/certificate_watch.hpp"
#include "app/tunnel/data_plane.hpp"
#include "app/tunnel/device/network_monitor.hpp"
#include "app/tunnel/dial/dialer.hpp"
#include "app/tunnel/prompt/prompter.hpp"
#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "crypto/tls/identity.hpp"
#include "platform/clock.hpp"
#include "platform/host/host.hpp"

namespace vpn::app {
namespace {

using connection::Ended;
using platform::now;

/// A connection that ends sooner than this counts as a failure, so that a server that drops us is not hammered.
constexpr Duration shortest_good_connection = 3s;
/// A server that is only restarting is back by then.
constexpr Duration outage_before_withdrawal = 10s;
/// Once the path is back, TCP may wait about as long again as it was down before it tries the old connection.
constexpr Duration time_to_recover = 20s;

Failover::Advance failover_step(Ended::Advance advance) {
    switch (advance) {
        case Ended::Advance::same_address: return Failover::Advance::same_address;
        case Ended::Advance::next_remote: return Failover::Advance::next_remote;
        case Ended::Advance::next_address: break;
    }
    return Failover::Advance::next_address;
}

class ClientRole final : public TunnelRole {
public:
    explicit ClientRole(TunnelContext& context);

    void start() override;
    void reconnect() override;
    void stop(std::string_view cause, std::function<void()> stopped) override;
    [[nodiscard]] TunnelReport report(bool with_clients) const override;
    void reload() override { context_.process.restart(); }
    void kick(std::uint64_t /*client_id*/, bool /*halt*/) override {}

private:
    EngineHandlers engine_handlers();
    Dialer::Handlers dialer_handlers();
    /// Acts on what the connection has to say. Follows every call to it.
    void pump();
    void handle(const connection::Connected& connected);
    void handle(const connection::NoAnswer& silence);
    void handle(const connection::InDoubt& doubt) { context_.operations.set_state(TunnelState::waiting, doubt.reason); }
    void handle(const connection::Stalled& stalled);
    void handle(const connection::Recovered& recovered);
    void handle(const connection::LinkUnused& unused);
    void handle(const connection::VerifyServer& request);
    void handle(const connection::NeedLogin& request);
    void handle(const connection::Challenge& challenge);
    void handle(Ended ended);

    void begin();
    void forget_connection();
    void end_stall();
    void handle_login(const Login& login);
    void handle_dialled(const Path& path, std::size_t entry);
    void handle_packet(const Path& path, Bytes packet);
    void handle_notice(const Notice& notice);
    void handle_port_closed(LinkId link);
    void handle_network_change();
    void handle_names_failing();
    void handle_revocations();
    void handle_fruitless_attempt(bool worth_waiting);
    void retry_login(const Ended& ended);
    void seek_login(bool beside_old_session, const std::function<void()>& step);
    void come_back(const Ended& ended, Duration lasted);
    void await_answer();
    void open_device_early();
    [[nodiscard]] std::vector<IpAddress> servers() const;
    [[nodiscard]] bool server_is_revoked() const;

    TunnelContext& context_;
    const Config& config_;
    DataPlane plane_;
    std::unique_ptr<Connection> connection_;
    std::optional<Dialer> dialer_;  ///< unless we listen
    LoginSource logins_;
    PeerScripts scripts_;
    NetworkMonitor network_;
    CertificateWatch certificates_;
    Timer timeout_;
    Timer ping_exit_;                   ///< while there is no session to keep this time
    std::optional<Error> login_fault_;  ///< of an attempt beside the old session, which may yet recover
    Timer login_fault_due_{context_.io, [this] { throw Error{login_fault_.value()}; }};

    std::optional<connection::Connected> connected_;
    Instant changed_at_{};  ///< when that connection began, or the last one ended
    std::optional<Attempt> attempt_;
    std::function<void()> after_login_;
    bool stalled_ = false;
    bool pumping_ = false;
    bool stopped_ = false;
};

ClientRole::ClientRole(TunnelContext& context)
    : context_{context},
      config_{context.config},
      plane_{context, engine_handlers()},
      connection_{Connection::make({config_, context.keys, plane_.switchboard(), plane_.engine().transmitter(),
                                    platform::to_unix_time(Instant{})},
                                   now())},
      logins_{context, [this](const Login& login) { handle_login(login); }},
      scripts_{context},
      network_{context.io, plane_.device(), [this] { handle_network_change(); }},
      certificates_{context, config_.tls, context.keys.tls, [this] { handle_revocations(); }},
      timeout_{context.io,
               [this] {
                   connection_->handle_timeout(now());
                   pump();
               }},
      ping_exit_{context.io, [] {
                     throw Error{"no answer from the peer", "giving up, as ping-exit says", ExitCode::unreachable};
                 }} {
    if (config_.dials()) dialer_.emplace(context, plane_.engine(), dialer_handlers());
}

EngineHandlers ClientRole::engine_handlers() {
    return {.control_packet = [this](const Path& path, Bytes packet) { handle_packet(path, packet); },
            .notice = [this](const Notice& notice) { handle_notice(notice); },
            .link_up =
                [this](const Path& path) {
                    connection_->handle_accepted(path, now());
                    pump();
                },
            .link_down =
                [this](LinkId link, const std::string& reason) {
                    log::limited(log::Level::detail, "the TCP connection ended: {}", reason);
                    if (dialer_) dialer_->close(link);
                    connection_->handle_link_down(link, now());
                    pump();
                },
            .port_closed = [this](LinkId link) { handle_port_closed(link); }};
}

Dialer::Handlers ClientRole::dialer_handlers() {
    return {.dialled = [this](const Path& path, std::size_t entry) { handle_dialled(path, entry); },
            .progress = [this](TunnelState state, auto reason) { context_.operations.set_state(state, reason); },
            .new_server = [this] { plane_.device().refresh_routes(servers()); },
            .names_failing = [this] { handle_names_failing(); }};
}

void ClientRole::start() {
    if (!dialer_) plane_.listen();
    const CredentialsConfig& credentials = config_.credentials;
    if (!credentials.use_password || !credentials.auth_token.empty()) return begin();
    // Asked before dialling, so that the server does not time out while the user types.
    if (context_.operations.asks_for_passwords()) context_.operations.ready();
    after_login_ = [this] { begin(); };
    logins_.fetch();
}

void ClientRole::begin() {
    // A full tunnel or its DNS would swallow the lookup of the peer's name; such a device waits for the link.
    const bool takes_dns =
        config_.routing.redirect_ipv4 || config_.routing.redirect_ipv6 || !config_.dns.effective().servers.empty();
    if (!dialer_ || !takes_dns) open_device_early();
    if (dialer_) {
        await_answer();
        dialer_->dial();
    } else {
        plane_.announce(config_.data.cipher);
        context_.operations.set_state(TunnelState::waiting, "no peer has sent anything");
    }
    context_.operations.ready();
    pump();
}

void ClientRole::await_answer() {
    const LivenessConfig& liveness = config_.liveness;
    const bool wanted = liveness.exit_on_ping_timeout && liveness.ping_timeout > 0s && config_.mode != Mode::static_key;
    if (wanted && !connected_ && ping_exit_.deadline() == never) ping_exit_.set_after(liveness.ping_timeout);
}

/// With nothing to pull, the device need not wait for the peer.
void ClientRole::open_device_early() {
    if (config_.role == Role::client || config_.scripts.delay_up || plane_.device().is_open()) return;
    plane_.device().apply(attempt_ ? select_connection(config_, attempt_->entry) : config_, {.servers = servers()}, {});
}

std::vector<IpAddress> ClientRole::servers() const {
    if (dialer_) return dialer_->servers();
    return connected_ ? std::vector{connected_->path.remote.address} : std::vector<IpAddress>{};
}

void ClientRole::reconnect() {
    if (dialer_) dialer_->cancel();
    connection_->disconnect(now());
    forget_connection();
    changed_at_ = now();
    attempt_.reset();
    context_.operations.set_state(TunnelState::reconnecting);
    config_.device.persist ? plane_.device().interrupt("sigusr1") : plane_.device().close("sigusr1");
    if (!after_login_) begin();
}

void ClientRole::forget_connection() {
    connected_.reset();
    end_stall();
}

void ClientRole::end_stall() {
    stalled_ = false;
    login_fault_due_.cancel();
}

void ClientRole::stop(std::string_view cause, std::function<void()> stopped) {
    stopped_ = true;
    attempt_.reset();
    if (dialer_) dialer_->cancel();
    timeout_.cancel();
    ping_exit_.cancel();
    login_fault_due_.cancel();
    connection_->disconnect(now());
    plane_.device().close(cause);
    stopped();
}

TunnelReport ClientRole::report(bool /*with_clients*/) const {
    TunnelReport report = plane_.report(context_.keys);
    report.kind = config_.role == Role::client ? TunnelKind::client : TunnelKind::point_to_point;
    const std::shared_ptr<const Peer> peer = connection_->peer();
    std::optional<Path> path = peer ? peer->path() : std::nullopt;
    if (!path && attempt_) path = attempt_->path;
    if (path) {
        report.peer = dialer_ ? dialer_->outer_endpoint(*path) : path->remote;
        report.transport = path->transport;
    }
    if (peer) report.cipher = peer->options().cipher;
    return report;
}

void ClientRole::pump() {
    if (stopped_ || std::exchange(pumping_, true)) return;
    // If a handler throws, `pumping_` stays set, and nothing more is acted on while the tunnel ends.
    while (const std::optional<connection::Event> event = connection_->poll_event()) {
        std::visit([this](const auto& each) { handle(each); }, *event);
    }
    pumping_ = false;
    timeout_.set(connection_->next_timeout());
}

void ClientRole::handle_login(const Login& login) {
    connection_->set_login(login, now());
    if (after_login_) std::exchange(after_login_, {})();
    pump();
}

void ClientRole::handle_dialled(const Path& path, std::size_t entry) {
    attempt_ = Attempt{path, entry, dialer_->target()};
    open_device_early();
    if (config_.mode == Mode::static_key && plane_.device().is_open()) plane_.announce(config_.data.cipher);
    context_.operations.set_state(TunnelState::waiting);
    connection_->handle_dialled(path, entry, now());
    pump();
}

void ClientRole::handle_packet(const Path& path, Bytes packet) {
    const bool is_reply = attempt_ && attempt_->path.same_peer(path);
    if (is_reply && std::exchange(attempt_->reply, Attempt::Reply::received) != Attempt::Reply::received) {
        ping_exit_.cancel();
        context_.operations.set_state(TunnelState::authenticating);
    }
    connection_->handle_packet(path, packet, now());
    pump();
}

void ClientRole::handle_notice(const Notice& notice) {
    connection_->handle_notice(notice, now());
    pump();
    if (notice.kind == Notice::Kind::moved && connected_) {
        scripts_.peer_is_at(notice.path.remote, plane_.device().environment());
    }
}

void ClientRole::handle(const connection::Connected& connected) {
    if (connected_ && connected_->path != connected.path) plane_.device().interrupt("ping-restart");
    connected_ = connected;
    end_stall();
    ping_exit_.cancel();
    if (server_is_revoked()) return handle_revocations();  // since its handshake
    changed_at_ = now();
    attempt_.reset();
    logins_.accepted();
    if (dialer_) dialer_->succeeded(connected.path);

    const Endpoint remote = dialer_ ? dialer_->outer_endpoint(connected.path) : connected.path.remote;
    const std::string_view name = connected.identity ? connected.identity->common_name() : "";
    log::info("connected to {}{}", name.empty() ? "" : fmt::format("'{}' at ", name), remote);
    plane_.device().apply(*connected.config, {remote, connected.identity, servers()}, [this] {
        if (!connected_) return;
        plane_.announce(connected_->cipher);
        context_.process.connected();
    });
    scripts_.peer_is_at(remote, plane_.device().environment());
}

void ClientRole::handle(const connection::NoAnswer& /*silence*/) {
    if (!attempt_) return;
    if (attempt_->reply != Attempt::Reply::port_closed) attempt_->reply = Attempt::Reply::overdue;
    handle_fruitless_attempt(config_.connections[attempt_->entry].connect_timeout.has_value());
}

void ClientRole::handle_port_closed(LinkId link) {
    if (!attempt_ || attempt_->path.link != link || attempt_->reply == Attempt::Reply::received) return;
    attempt_->reply = Attempt::Reply::port_closed;
    handle_fruitless_attempt(false);
}

/// The attempt goes on, and may still succeed, until another link takes its place.
void ClientRole::handle_fruitless_attempt(bool worth_waiting) {
    const std::string reason = attempt_.value().explain_silence(config_);
    dialer_->complain(reason);
    if (worth_waiting || (!dialer_->has_alternative() && config_.dial.max_attempts == 0)) return;
    dialer_->redial(Failover::Advance::next_address, reason);
}

void ClientRole::handle(const connection::Stalled& /*stalled*/) {
    constexpr std::string_view reason = "the peer has stopped answering";
    log::warning("{}; connecting anew", reason);
    stalled_ = true;
    context_.operations.set_state(TunnelState::reconnecting, reason);
    if (dialer_) dialer_->dial();
}

void ClientRole::handle(const connection::Recovered& /*recovered*/) {
    log::info("the peer answers again");
    end_stall();
    attempt_.reset();
    if (!connected_) {  // it is still in doubt
        if (dialer_) dialer_->cancel();
        return context_.operations.set_state(TunnelState::waiting);
    }
    if (dialer_) dialer_->succeeded(connected_->path);
    context_.process.connected();
}

void ClientRole::handle(const connection::LinkUnused& unused) {
    if (dialer_) return dialer_->close(unused.link);
    if (config_.listeners.front().transport == Transport::tcp) plane_.engine().close_link(unused.link);
}

void ClientRole::handle(const connection::VerifyServer& request) {
    const Endpoint remote = dialer_ ? dialer_->outer_endpoint(request.path) : request.path.remote;
    scripts_.verify(*request.identity, remote, [this, identity = request.identity](bool approved) {
        connection_->approve_server(*identity, approved, now());
        pump();
    });
}

void ClientRole::handle(const connection::NeedLogin& /*request*/) {
    seek_login(connected_ && attempt_, [this] { logins_.fetch(); });
}

/// A one-time code, or a password that was not kept, is good only for the session that has it.
void ClientRole::seek_login(bool beside_old_session, const std::function<void()>& step) try {
    step();
} catch (const Error& error) {
    if (!beside_old_session) throw;
    log::limited(log::Level::warning, "staying with the old session, since a new one fails: {}", error.what());
    login_fault_ = error;
    if (stalled_ && login_fault_due_.deadline() == never) login_fault_due_.set_after(time_to_recover);
}

void ClientRole::handle(const connection::Challenge& challenge) {
    context_.operations.set_state(TunnelState::auth_pending, challenge.prompt);
    if (challenge.kind == connection::Challenge::Kind::url) {
        log::warning("to finish logging in, open {}", challenge.prompt);
        return context_.operations.show_info("WEB_AUTH::" + challenge.prompt);
    }
    context_.prompter.ask_answer(challenge.prompt, challenge.echo, [this](const crypto::SecretText& answer) {
        connection_->answer_challenge(answer, now());
        pump();
    });
}

void ClientRole::handle(Ended ended) {
    using Cause = Ended::Cause;
    if (attempt_ && attempt_->reply != Attempt::Reply::received && !ended.still_trying) {
        if (ended.cause == Cause::no_answer) ended.reason = attempt_->explain_silence(config_);
        if (ended.cause == Cause::link_lost) ended.reason = attempt_->explain_hang_up(config_);
    }
    if (!ended.still_trying) attempt_.reset();
    Duration lasted{};
    if (connected_ && !ended.still_connected) {
        const Instant began = std::exchange(changed_at_, now());
        lasted = changed_at_ - began;
        forget_connection();
    }
    if (ended.cause == Cause::halt) throw Error{ended.reason, ""};
    if (ended.cause == Cause::tls_failed && config_.dial.exit_on_tls_failure) {
        throw Error{ended.reason, "giving up, as tls-exit says", ExitCode::auth_failed};
    }
    if (ended.cause == Cause::no_answer && config_.dial.exit_on_tls_failure && config_.mode != Mode::static_key &&
        !ended.still_connected) {
        throw Error{ended.reason, "giving up, as tls-exit says", ExitCode::unreachable};
    }
    if (ended.cause == Cause::idle) {
        log::info("{}: stopping", ended.reason);
        return context_.process.finish("inactive");
    }
    if (ended.cause != Cause::auth_failed) return come_back(ended, lasted);
    seek_login(ended.still_connected, [&] { retry_login(ended); });
}

void ClientRole::retry_login(const Ended& ended) {
    const Seconds pause = logins_.rejected(ended);
    log::warning("{}", ended.reason);
    context_.operations.set_state(TunnelState::reconnecting, ended.reason);
    if (!dialer_) return;
    dialer_->cancel();
    // A challenge is known only to the server that made it.
    const Failover::Advance step =
        pause > Seconds::zero() ? Failover::Advance::next_address : Failover::Advance::same_address;
    after_login_ = [this, step, pause, reason = ended.reason] { dialer_->redial(step, reason, pause); };
    config_.credentials.use_password ? logins_.fetch() : std::exchange(after_login_, {})();
}

void ClientRole::come_back(const Ended& ended, Duration lasted) {
    using Restart = DialConfig::Restart;
    if (config_.dial.on_usr1 == Restart::stop) {
        throw Error{ended.reason, "giving up, as remap-usr1 says", ExitCode::unreachable};
    }
    if (context_.process.is_restarting()) return;
    if (lasted > Duration::zero()) {
        if (config_.dial.on_usr1 == Restart::reload) return context_.process.restart();
        plane_.device().interrupt(ended.cause == Ended::Cause::link_lost ? "connection-reset" : "ping-restart");
    }
    if (!dialer_) {
        log::limited(log::Level::info, "{}", ended.reason);
        if (!connected_) context_.operations.set_state(TunnelState::waiting, ended.reason);
        return;
    }
    await_answer();
    dialer_->complain(ended.reason);
    if (ended.still_trying || after_login_) return;
    const bool was_good = lasted >= shortest_good_connection;
    if (was_good && !ended.backoff && ended.advance != Ended::Advance::next_remote) return dialer_->dial();
    dialer_->redial(failover_step(ended.advance), ended.reason, ended.backoff);
}

void ClientRole::handle_network_change() {
    if (stopped_) return;
    log::detail("the network has changed");
    plane_.device().refresh_routes(servers());
    connection_->handle_network_change(now());
    pump();
    if (!dialer_) return;
    dialer_->hurry();
    const bool attempt_is_stale =
        attempt_ && (attempt_->reply == Attempt::Reply::overdue || dialer_->is_stranded(attempt_->path));
    if (attempt_is_stale || (!attempt_ && connected_ && dialer_->is_stranded(connected_->path))) dialer_->dial();
}

/// The server may have moved, and its new address cannot be learnt while DNS leads into the dead tunnel.
void ClientRole::handle_names_failing() {
    const bool must_hold = config_.device.persist || config_.routing.kill_switch;
    if (must_hold || !plane_.device().is_open() || config_.role != Role::client) return;
    if (connected_ || now() - changed_at_ < outage_before_withdrawal) return;
    if (!context_.host.default_gateway(Family::v4) && !context_.host.default_gateway(Family::v6)) return;
    log::warning(
        "no server answers and names do not resolve, so the tunnel's routes and DNS are withdrawn until one "
        "does; persist-tun or --kill-switch would keep them");
    plane_.device().close("ping-restart");
}

bool ClientRole::server_is_revoked() const {
    return connected_ && connected_->identity && context_.keys.tls->is_revoked(*connected_->identity);
}

void ClientRole::handle_revocations() {
    if (stopped_ || !server_is_revoked()) return;
    log::warning("the server's certificate has been revoked");
    reconnect();
}

}  // namespace

std::unique_ptr<TunnelRole> make_client_role(TunnelContext& context) {
    return std::make_unique<ClientRole>(context);
}

}  // namespace vpn::app
