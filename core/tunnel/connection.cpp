// A Tunnel's one peer: what follows when it is reached, doubted and lost.

#include "core/base/log.hpp"
#include "core/tunnel/tunnel_parts.hpp"

namespace vpn {
namespace {

using peering::Ended;

/// A connection that ends sooner than this counts as a failure, so that a server that drops us is not hammered.
constexpr Duration shortest_good_connection = 3s;
/// Once the path is back, TCP may wait about as long again as it was down before it tries the old connection.
constexpr Duration time_to_recover = 20s;

}  // namespace

void Tunnel::Parts::on(const peering::Connected& connected) {
    const bool is_same = connection_ && connection_->terms.path == connected.path;
    if (connection_ && !is_same) device_.interrupt("ping-restart");
    const bool is_new = !is_same || is_stalled_;
    const bool has_new_push = config().role == Role::client && is_new;
    if (has_new_push && !connected.config->echoes.empty()) emit(effect::Echo{connected.config->echoes});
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
    if (server_ == nullptr) log::limited(log::Level::info, "connected to {}{}", who, connection_->remote);
    if (is_new) spare_peer();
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
    if (connection_) spare_peer();
}

/// The handshake's address stays too. A move may be forged, and a reverse-path filter would then shut the peer out.
void Tunnel::Parts::spare_peer() {
    const Endpoint first = outer_endpoint(connection_.value().terms.path);
    device_.spare_server(first, !is_stalled_);  // in a stall, an attempt may need its own
    if (connection_->remote != first) device_.spare_server(connection_->remote);
}

/// Its answer must not go to another session.
void Tunnel::Parts::end_challenge() {
    if (std::exchange(challenge_, std::nullopt)) logins_.stop_asking();
}

void Tunnel::Parts::forget_connection() {
    connection_.reset();
    doubt_.clear();
    end_stall();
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
    std::vector<Script> checks = certificate_checks({.environment = environment}, *request.identity);
    checks.push_back({.hook = Hook::tls_final, .environment = environment});
    scripts_.run(verifying_, checks,
                 [this, lane = verifying_, identity = request.identity](const ScriptResult& result) {
                     if (lane != verifying_) return;
                     if (!result.success) log::warning("{}", result.problem);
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
        log::limited(log::Level::warning, "to finish logging in, open {}", challenge.prompt);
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
        forget_connection();
    }

    if (ended.cause == Cause::halt) throw Error{ended.reason, ""};
    if (ended.wants_new_login) logins_.expire();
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
    forget_connection();
    end_challenge();
    changed_at_ = now();
    desk_.memory.has_run = true;
    config().device.persist ? device_.interrupt("sigusr1") : device_.close("sigusr1");
    if (!awaits_login_) prepare();
}

void Tunnel::Parts::follow_network() {
    log::detail("the network has changed");
    peering_->handle_network_change(now());
    if (dial_) dial_->handle_network_change(connection_ ? std::optional{connection_->terms.path} : std::nullopt);
}

}  // namespace vpn
