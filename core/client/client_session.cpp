#include "core/client/client_session.hpp"

#include "core/base/events.hpp"
#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "core/client/server_messages.hpp"
#include "core/config/push.hpp"
#include "core/control/mismatch.hpp"
#include "core/data/switchboard.hpp"
#include "core/peering/options_string.hpp"
#include "crypto/encoding.hpp"

namespace vpn {
namespace {

using Cause = peering::Ended::Cause;

/// A server that answered and then says nothing for this long has restarted, refused us, cannot be reached by large
/// packets, or is stock OpenVPN running a script.
constexpr Duration handshake_silence = 8s;
constexpr Duration first_push_request_delay = 1s;
constexpr Duration push_request_interval = 5s;
constexpr Duration doubt_test_interval = 1s;

bool is_token_option(const std::string& option) {
    return pushed_option_name(option).starts_with("auth-token");
}

void log_push_remarks(const Config& with_push) {
    for (const std::string& note : with_push.notes) log::limited(log::Level::info, "{}", note);
    for (const std::string& warning : with_push.warnings) log::limited(log::Level::warning, "{}", warning);
}

}  // namespace

Session::Setup client_setup(const Peering::Wiring& wiring, const Config& config, const Path& path, Instant now) {
    const WrapKeys& keys = wiring.keys.wrapping(config.link);
    return {.path = path,
            .local_id = random_session_id(),
            .tls = wiring.keys.tls,
            .wrapping = Wrapping::configured(keys, config.data.digest),
            .wrapped_client_key = keys.wrapped_client_key,
            .last_sent = {keys.wrapped_client_key.empty() ? 0 : ReplayId::resend_offer,
                          static_cast<std::uint32_t>(unix_time_at(now, wiring.unix_time_at_boot))}};
}

ClientSession::Keyed::Keyed(Session& session, std::shared_ptr<Peer> added, std::shared_ptr<const Config> in_force,
                            const Terms& terms, Transmitter& transmitter, Instant now)
    : peer{std::move(added)},
      config{std::move(in_force)},
      control_exit{terms.control_exit},
      rotation{session, *peer, *config, terms, now},
      keepalive{config->liveness, now},
      stall_detector{session, *peer, now},
      mtu_search{*peer, &session, transmitter, now} {}

ClientSession::ClientSession(const Peering::Wiring& wiring, Credentials& credentials,
                             EventQueue<peering::Event>& events, const Path& path, std::optional<std::size_t> entry,
                             Instant now)
    : wiring_{wiring},
      credentials_{credentials},
      events_{events},
      own_{entry ? select_connection(wiring.config, *entry) : wiring.config},
      entry_{entry},
      started_{now},
      give_up_at_{now + std::min<Duration>(connect_timeout(wiring.config, entry), own_.tls.handshake_window)},
      session_{client_setup(wiring, own_, path, now), own_.tls, now} {
    session_.set_handshake_deadline(never);  // it starts with the server's first answer
    session_.open();
}

ClientSession::~ClientSession() {
    if (keyed_) wiring_.switchboard.remove_peer(*keyed_->peer);
}

void ClientSession::end(peering::Ended ended) {
    if (!ended_) ended_ = std::move(ended);
}

bool ClientSession::handle_packet(const Path& path, Bytes packet, Instant now) {
    const bool may_move = own_.link.may_float && path.link == session_.path().link;
    const bool first = !answered();
    if (!(may_move || path.same_peer(session_.path())) || !session_.handle_packet(packet, now)) return false;
    silent_ = false;
    if (first) session_.set_handshake_deadline(now + own_.tls.handshake_window);
    return true;
}

void ClientSession::handle_notice(const Notice& notice, Instant now) {
    if (!keyed_ || notice.peer != keyed_->peer->handle()) return;
    keyed_->rotation.handle_notice(notice, now);
    keyed_->mtu_search.handle_notice(notice, now);
    log_traffic_fault(notice, path().remote.to_string());
    if (notice.kind == Notice::Kind::framing_mismatch && !keyed_->doubt.empty()) end({Cause::bad_push, keyed_->doubt});
    if (is_occ_notice(notice, OccType::exit)) end({Cause::restart, "the peer is leaving"});
    if (notice.kind == Notice::Kind::moved && wiring_.switchboard.move_peer(*keyed_->peer, notice.path)) {
        session_.set_path(notice.path);
    }
}

void ClientSession::check_path(Instant now) {
    if (keyed_) keyed_->path_check.start(now);
}

void ClientSession::handle_network_change(Instant now) {
    if (!keyed_) return;
    keyed_->stall_detector.suspect(now);
    keyed_->mtu_search.restart(now);
}

void ClientSession::approve_server(const crypto::PeerIdentity& identity, bool approved) {
    if (introduction_ != Introduction::needs_approval || identity != *server_) return;
    introduction_ = approved ? Introduction::approved : Introduction::not_due;
    if (!approved) end({Cause::tls_failed, "the tls-verify script refused the server's certificate"});
}

void ClientSession::answer_challenge(std::string_view answer) {
    session_.send_text("CR_RESPONSE," + crypto::to_base64(bytes_of(answer)));
}

void ClientSession::say_goodbye(Instant now) {
    if (!keyed_ || keyed_->config->link.exit_notify == 0) return;
    // Nobody will be here to repeat EXIT, and a handshake under way would hold it back, so the older notice goes too.
    if (keyed_->control_exit) session_.send_text("EXIT");
    session_.flush(wiring_.transmitter, now);
    send_exit_notice(*keyed_->peer, keyed_->config->link.exit_notify, wiring_.transmitter, now);
}

void ClientSession::advance(Instant now) {
    session_.handle_timeout(now);
    while (!ended_) {
        const auto event = session_.poll_event();
        if (!event) break;
        std::visit(Overloaded{
                       [&](const session::TlsEstablished&) { handle_tls_established(); },
                       [&](const session::KeyMessageReceived& received) { handle_key_message(received.message, now); },
                       [&](const session::Text& message) { handle_text(message.text, now); },
                       [&](const session::Renegotiating&) { keyed_.value().rotation.handle_renegotiating(); },
                       [&](const session::NeedSignature& need) { events_.push(peering::NeedSignature{need.job}); },
                       [&](const session::Failed& failed) {
                           end({failed.revoked ? Cause::auth_failed : Cause::tls_failed, failed.reason});
                       },
                   },
                   *event);
    }
    if (!ended_) introduce_ourselves();
    if (!ended_ && !keyed_) watch_handshake(now);
    if (!ended_ && keyed_) keyed_->rotation.handle_timeout(now);
    session_.flush(wiring_.transmitter, now);
    if (!ended_ && keyed_) watch_tunnel(now);
}

void ClientSession::handle_tls_established() {
    const crypto::PeerIdentity& identity = session_.tls().peer();
    if (server_ && !same_certificate(*server_, identity)) {
        return end({Cause::tls_failed, "the server changed its certificate in mid-session"});
    }
    if (!server_) {
        server_ = std::make_shared<const crypto::PeerIdentity>(identity);
        log::detail("{}: control channel: {}", path().remote, session_.tls().description());
    }
    const bool ask =
        (own_.scripts.has(Hook::tls_verify) && !identity.chain.empty()) || own_.scripts.has(Hook::tls_final);
    introduction_ = ask ? Introduction::needs_approval : Introduction::approved;
    if (ask) events_.push(peering::VerifyServer{server_, path()});
}

void ClientSession::introduce_ourselves() {
    if (introduction_ != Introduction::approved && introduction_ != Introduction::needs_login) return;
    if (!credentials_.ready()) {
        if (introduction_ == Introduction::approved) events_.push(peering::NeedLogin{});
        introduction_ = Introduction::needs_login;
        return;
    }
    introduction_ = Introduction::not_due;
    PeerInfo info = PeerInfo::ours(own_);
    credentials_.introduce(info);
    session_.send_key_message({.options = options_string(own_, path().transport, own_.data.cipher, own_.data.framing),
                               .login = credentials_.take(),
                               .peer_info = info.serialize()});
}

void ClientSession::handle_key_message(const KeyMessage& message, Instant now) {
    if (keyed_) return keyed_->rotation.install_next(now);
    offer_ = {PeerInfo::parse(message.peer_info), message.options};
    if (own_.role == Role::client) {
        request_push_at_ = now + first_push_request_delay;
        return;
    }
    if (own_.mode == Mode::psk && offer_.info.variables().empty()) {
        return end({Cause::bad_push, "the server hands out addresses; remove --ifconfig here, or add it there"});
    }
    Terms terms = p2p_terms(own_, offer_);
    terms.peer_id = p2p_peer_id(terms, offer_, session_);
    start_tunnel(std::make_shared<const Config>(own_), terms, now);
}

void ClientSession::handle_text(std::string_view text, Instant now) {
    const auto [kind, rest] = cut(text, ',');
    if (kind == push_reply || kind == push_update) return handle_push(kind, rest, now);
    if (kind == "AUTH_FAILED") return handle_refusal(rest);
    if (kind == "AUTH_PENDING") return handle_pending(rest, now);
    if (kind == "RESTART") return end(read_restart(rest));
    if (kind == "HALT")
        return end(
            {Cause::halt, fmt::format("the server told us to stop{}{}", rest.empty() ? "" : ": ", printable(rest))});
    if (kind == "EXIT") return end({Cause::restart, "the peer is leaving"});
    if (kind != "INFO" && kind != "INFO_PRE") return;
    if (auto challenge = read_challenge(rest)) return events_.push(std::move(*challenge));
    log::limited(log::Level::warning, "the server says: {}", rest);
}

void ClientSession::handle_refusal(std::string_view text) {
    peering::Ended ended = read_refusal(text);
    if (ended.cause == Cause::bad_push) {
        ended.reason +=
            fmt::format("; we offer {}; add one that the server allows to data-ciphers", join(own_.data.ciphers, ":"));
    }
    if (ended.cause == Cause::auth_failed && credentials_.forget_refused() && !ended.challenge) {
        ended = {Cause::restart, "the server no longer takes our token; logging in again", ended.advance};
    }
    end(std::move(ended));
}

void ClientSession::handle_pending(std::string_view text, Instant now) {
    const Seconds longest = std::max(own_.tls.handshake_window, own_.tls.renegotiate_after / 2);
    const Seconds wait = read_pending_timeout(text).value_or(own_.tls.handshake_window);
    if (keyed_) return keyed_->rotation.await_verdict(now + std::min(wait, longest));
    // Counted from the start, so that repeating the message gains nothing.
    session_.set_handshake_deadline(std::min(now + wait, started_ + own_.tls.handshake_window + longest));
    log::limited(log::Level::info, "authentication is pending; waiting up to {} s", std::min(wait, longest).count());
}

void ClientSession::handle_push(std::string_view kind, std::string_view options, Instant now) {
    if (own_.role != Role::client || (kind == push_update && !keyed_)) return;
    const PushCollector::Progress progress = collector_.add(options);
    if (progress == PushCollector::Progress::too_large) return end({Cause::bad_push, "the server pushes too much"});
    if (progress == PushCollector::Progress::incomplete) return;
    try {
        apply_options(kind, collector_.take(), now);
    } catch (const Error& error) {
        end({Cause::bad_push, error.what()});
    }
}

void ClientSession::apply_options(std::string_view kind, PushedOptions options, Instant now) {
    if (keyed_ && kind == push_reply) {
        // A later reply only ever renews the token.
        std::erase_if(options, [](const std::string& option) { return !is_token_option(option); });
        std::erase_if(pushed_, is_token_option);
        pushed_.insert(pushed_.end(), options.begin(), options.end());
        return credentials_.learn(apply_push(own_, pushed_));
    }
    if (!keyed_) {
        pushed_ = std::move(options);
    } else if (!apply_push_update(pushed_, options)) {
        return end({Cause::restart, "the server has changed options that need a new connection"});
    }
    const auto config = std::make_shared<const Config>(apply_push(own_, pushed_));
    log_push_remarks(*config);
    credentials_.learn(*config);
    if (!keyed_) return start_tunnel(config, pushed_terms(*config, offer_), now);
    keyed_->config = config;
    keyed_->keepalive.reconfigure(config->liveness, now);
    keyed_->announced = false;
}

void ClientSession::start_tunnel(std::shared_ptr<const Config> config, const Terms& terms, Instant now) {
    if (terms.cipher.empty()) return end({Cause::bad_push, explain_no_shared_cipher(own_.data.ciphers, offer_)});
    const PeerOptions options = peer_options_for(*config, terms, unix_time_at(now, wiring_.unix_time_at_boot));
    keyed_.emplace(session_, wiring_.switchboard.add_peer(options, path()), std::move(config), terms,
                   wiring_.transmitter, now);
    wiring_.switchboard.set_default_peer(keyed_->peer);
    const auto difference = warn_of_differences(path().remote.to_string(), offer_.options, own_, options,
                                                options.framing != own_.data.framing);
    if (!difference) return;
    if (difference->is_certain) return end({Cause::bad_push, difference->advice});
    keyed_->doubt = difference->advice;
    keyed_->test_doubt_at = now;
    events_.push(peering::InDoubt{difference->advice});
}

void ClientSession::test_doubt(Keyed& keyed, Instant now) {
    if (keyed.peer->stats().traffic.packets_understood() > 0) {
        keyed.doubt.clear();
        keyed.test_doubt_at = never;
    } else if (now >= keyed.test_doubt_at) {
        // Unlike a ping, this is answered.
        keyed.peer->send_message(occ_message(OccType::options_request), wiring_.transmitter, now);
        keyed.test_doubt_at = now + doubt_test_interval;
    }
}

Instant ClientSession::handshake_silence_limit() const {
    if (!answered()) return give_up_at_;
    return session_.all_acknowledged() ? never
                                       : std::max(session_.last_heard(), session_.last_queued()) + handshake_silence;
}

void ClientSession::end_in_silence() {
    end({Cause::tls_failed,
         fmt::format(
             "{} fell silent in mid-handshake; OpenVPN does so when it refuses a certificate or TLS version, so "
             "see its log; if the path drops large packets, lower max-packet-size",
             path().remote)});
}

bool ClientSession::has_same_server(const ClientSession& other) const {
    const bool by_proxy = entry_ && own_.connections[*entry_].proxy;
    return entry_ == other.entry_ && (by_proxy || path().remote == other.path().remote);
}

void ClientSession::watch_handshake(Instant now) {
    if (!silent_ && now >= handshake_silence_limit()) {
        if (!answered()) return end({Cause::no_answer, fmt::format("no answer from {}", path().remote)});
        if (!committed()) return end_in_silence();
        silent_ = true;
    }
    if (now >= request_push_at_) {
        session_.send_text(push_request);
        request_push_at_ = now + push_request_interval;
    }
}

void ClientSession::watch_tunnel(Instant now) {
    Keyed& keyed = keyed_.value();
    keyed.peer->set_control_round_trip(session_.round_trip());
    if (auto expiry = keyed.keepalive.handle_timeout(*keyed.peer, session_.last_heard(), wiring_.transmitter, now)) {
        if (!expiry->reconnect) say_goodbye(now);
        return end({expiry->reconnect ? Cause::restart : Cause::idle, std::move(expiry->reason)});
    }
    keyed.stall_detector.handle_timeout(wiring_.transmitter, now);
    if (!keyed.doubt.empty()) test_doubt(keyed, now);
    keyed.path_check.handle_timeout(session_, wiring_.transmitter, now);
    keyed.mtu_search.handle_timeout(now, keyed.stall_detector.asking() || keyed.path_check.running());
    // Renewing the key holds the search up, and must not hold up the tunnel with it.
    const bool measured = !keyed.mtu_search.running() || !session_.key_accepted();
    if (measured && keyed.doubt.empty() && !std::exchange(keyed.announced, true)) {
        events_.push(peering::Connected{keyed.config, path(), keyed.peer->options().cipher, server_});
    }
}

Instant ClientSession::next_timeout() const {
    if (!keyed_)
        return std::min({session_.next_timeout(), silent_ ? never : handshake_silence_limit(), request_push_at_});
    return std::min({session_.next_timeout(), keyed_->rotation.next_timeout(), keyed_->keepalive.next_timeout(),
                     keyed_->stall_detector.next_timeout(), keyed_->test_doubt_at, keyed_->mtu_search.next_timeout(),
                     keyed_->path_check.next_timeout()});
}

}  // namespace vpn
