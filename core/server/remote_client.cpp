#include "core/server/remote_client.hpp"

#include "core/base/events.hpp"
#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "core/control/mismatch.hpp"
#include "core/peering/options_string.hpp"
#include "crypto/encoding.hpp"
#include "crypto/tls/context.hpp"

namespace vpn {
namespace {

constexpr Duration farewell_time = 5s;
/// OpenVPN 3 gives up after 40 s without it.
constexpr Duration longest_key_message_delay = 20s;
/// A ClientHello takes two or three.
constexpr std::size_t most_held_packets = 8;
constexpr std::size_t max_response_size = 4096;

}  // namespace

RemoteClient::Keyed::Keyed(Session& session, std::shared_ptr<Peer> added, const Config& config, const Terms& terms,
                           const LivenessConfig& liveness, Transmitter& transmitter, Instant now)
    : peer{std::move(added)},
      rotation{session, *peer, config, terms, now},
      keepalive{liveness, now},
      mtu_search{*peer, &session, transmitter, now} {}

RemoteClient::RemoteClient(ServerState& state, ClientId id, Gate::Pass pass, Instant now)
    : state_{state},
      info_{std::make_shared<ClientInfo>(ClientInfo{id, pass.setup.path, now})},
      session_{std::move(pass.setup), state.config->tls, now} {
    if (pass.resumes) session_.resume(*pass.resumes);
    if (pass.key_metadata.empty() || !state.config->scripts.has(Hook::client_key_verify)) return;
    held_packets_ = std::make_unique<std::vector<Buffer>>();
    was_asked_about_ = true;
    state.events.push(server::CheckClientKey{info_, std::move(pass.key_metadata)});
}

bool RemoteClient::handle_packet(Bytes packet, Instant now) {
    // A reset carries no TLS, and tells us the session's id.
    if (!held_packets_ || ControlHead::peek(packet).value_or(ControlHead{Opcode::control}).is_hard_reset()) {
        return session_.handle_packet(packet, now);
    }
    if (held_packets_->size() < most_held_packets) held_packets_->push_back(to_buffer(packet));
    return true;
}

void RemoteClient::answer_key(const std::optional<Refusal>& refusal, Instant now) {
    if (!held_packets_ || stage_ >= Milestone::closing) return;
    if (refusal) {
        count_failed_login(refusal->reason, now);
        return close(refusal->reason, {}, now);  // without TLS, it cannot be told
    }
    const auto held = std::move(held_packets_);
    for (const Buffer& packet : *held) session_.handle_packet(packet, now);
}

RemoteClient::~RemoteClient() {
    release_resources();
}

void RemoteClient::release_resources() {
    if (keyed_) state_.switchboard.remove_peer(*keyed_->peer);
    keyed_.reset();
    admitting_.reset();
    state_.directory.remove(*info_);
    const auto claim = state_.claims.find(info_->claimed_name);
    if (claim != state_.claims.end() && claim->second == info_->id) state_.claims.erase(claim);
    file_addresses(false);
    state_.addressing.release(ipv4_);
    state_.addressing.release(ipv6_);
    if (peer_id_) state_.peer_ids.erase(*peer_id_);
    peer_id_.reset();
}

void RemoteClient::advance(Instant now) {
    session_.handle_timeout(now);
    while (const auto event = session_.poll_event()) {
        if (stage_ >= Milestone::closing) {
            follow_with_farewell(*event, now);
            continue;
        }
        std::visit(Overloaded{
                       [](const session::TlsEstablished&) {},
                       [&](const session::KeyMessageReceived& received) { handle_key_message(received.message, now); },
                       [&](const session::Text& message) { handle_text(message.text, now); },
                       [&](const session::Renegotiating&) { keyed_.value().rotation.handle_renegotiating(); },
                       [&](const session::NeedSignature& need) {
                           state_.link_events.push(peering::NeedSignature{need.job, info_->id, keyed_.has_value()});
                       },
                       [&](const session::Failed& failed) {
                           if (session_.tls().state() == crypto::TlsSession::State::failed)
                               count_failed_login(failed.reason, now);
                           close(failed.reason, {}, now);
                       },
                   },
                   *event);
    }
    if (now >= key_message_due_) send_key_message();
    if (keyed_) watch_tunnel(now);
    session_.flush(state_.transmitter, now);
    if (keyed_) keyed_->mtu_search.handle_timeout(now);
    const bool delivered = session_.all_acknowledged() && !session_.holds_texts();
    if (stage_ == Milestone::closing && (delivered || now >= forget_at_)) stage_ = Milestone::closed;
}

/// Only the newest key carries texts, and only once it has both key messages. It is never accepted.
void RemoteClient::follow_with_farewell(const session::Event& event, Instant now) {
    if (farewell_.empty()) return;
    if (std::holds_alternative<session::Renegotiating>(event)) session_.send_text(farewell_);
    if (std::holds_alternative<session::KeyMessageReceived>(event)) key_message_due_ = now;
}

Instant RemoteClient::next_timeout() const {
    if (!keyed_) return std::min({session_.next_timeout(), key_message_due_, forget_at_});
    return std::min({session_.next_timeout(), keyed_->rotation.next_timeout(), keyed_->keepalive.next_timeout(),
                     keyed_->mtu_search.next_timeout(), key_message_due_, token_due()});
}

void RemoteClient::handle_key_message(const KeyMessage& message, Instant now) {
    const bool first = stage_ == Milestone::authenticating;
    if (first) {
        password_checked_ = state_.config->scripts.has(Hook::user_pass_verify);
        info_->peer_info = PeerInfo::parse(message.peer_info);
        admitting_ = std::make_unique<Admitting>(Admitting{{info_->peer_info, message.options}});
        push_wanted_ = info_->peer_info.offers(Feature::unrequested_push);
        pulls_ = !state_.point_to_point() || push_wanted_;
    }
    if (!first) ++info_->handshake;
    identity_pending_ = was_asked_about_ = true;
    // A client that has yet to be pushed to can do nothing with our key message. Any other would start to send with a
    // key that we do not take before the verdict.
    key_message_due_ = first && pulls_ ? now : now + longest_key_message_delay;
    auto verdict = judge_handshake(state_, info_, first, session_.tls().peer(), message.login,
                                   unix_time_at(now, state_.unix_time_at_boot));
    if (const auto* refusal = std::get_if<Refusal>(&verdict)) return refuse(*refusal, now);
    review_trust(now);  // the lists and the rules may have changed since its certificate was verified
    if (stage_ >= Milestone::closing) return;
    auto& question = std::get<server::CheckIdentity>(verdict);
    if (question.token) {
        // Whoever judges logins knows a session by this id, also that of a client which cannot send its token.
        if (token_session_ && question.token->state == Tokens::State::absent) {
            question.token->session.id = token_session_->id;
        }
        token_session_ = question.token->session;
        info_->session_id = crypto::to_base64(token_session_->id);
    }
    log::limited(log::Level::detail, "{}: has shaken hands", info_->label());
    state_.events.push(std::move(question));
}

void RemoteClient::review_trust(Instant now) {
    if (!is_introduced() || stage_ >= Milestone::closing) return;
    // Not for good: its password may be right, and a CA that was only issued again takes it at its next handshake.
    const auto send_away = [&](std::string_view change) {
        refuse_for_now(fmt::format("the reloaded configuration {}", change), "its configuration has changed", now);
    };
    if (state_.keys->tls->is_revoked(info_->identity)) {
        refuse({"its certificate is revoked", "the certificate is revoked"}, now);
    } else if (!state_.keys->tls->still_trusts(info_->identity, session_.tls_context())) {
        send_away("no longer trusts its key or certificate");
    } else if (state_.config->scripts.has(Hook::user_pass_verify) && !password_checked_) {
        send_away("checks passwords");
    } else if (stage_ >= Milestone::authenticated && info_->name != authenticated_name()) {
        send_away("knows it by another name");
    }
}

std::string RemoteClient::authenticated_name() const {
    const bool by_user = state_.config->server.username_as_common_name && !info_->first_user.empty();
    return by_user ? info_->first_user : std::string{info_->identity.common_name()};
}

void RemoteClient::answer_pending(const PendingLogin& pending, Instant now) {
    if (!identity_pending_ || stage_ >= Milestone::closing) return;
    const std::vector<std::string_view> methods = split(info_->peer_info.get("IV_SSO"), ',');
    if (!pending.method.empty() && std::ranges::count(methods, pending.method) == 0) {
        return refuse({fmt::format("its login needs '{}', which it does not offer in IV_SSO", pending.method),
                       fmt::format("this client lacks the login method '{}'", pending.method)},
                      now);
    }
    const TlsConfig& tls = state_.config->tls;
    const Seconds wait = std::min(Seconds{pending.seconds}, std::max(tls.handshake_window, tls.renegotiate_after / 2));
    session_.set_handshake_deadline(now + wait);
    send_key_message();  // no text can be read before it
    session_.send_text(info_->peer_info.offers(Feature::pending_timeout)
                           ? fmt::format("AUTH_PENDING,timeout {}", wait.count())
                           : "AUTH_PENDING");
    session_.send_text("INFO_PRE," + pending.text);
    may_respond_ = true;
    log::limited(log::Level::detail, "{}: its login is pending, for up to {} s", info_->label(), wait.count());
}

void RemoteClient::answer_identity(const std::optional<Refusal>& refusal, Instant now) {
    if (!identity_pending_ || stage_ >= Milestone::closing) return;
    if (refusal) return refuse(*refusal, now);
    identity_pending_ = false;
    may_respond_ = false;
    send_key_message();
    if (keyed_) {
        keyed_->rotation.install_next(now);
        if (gets_tokens() && pulls_) renew_token_at_ = now;
        return;
    }
    info_->name = authenticated_name();
    log::limited(log::Level::detail, "{}: is authenticated", info_->label());
    stage_ = Milestone::authenticated;
}

void RemoteClient::send_key_message() {
    if (std::exchange(key_message_due_, never) == never) return;
    const Config& config = *state_.config;
    // A client too old to be pushed a cipher takes it from here.
    const std::string cipher = admitting_ && pulls_
                                   ? choose_terms(config.data.ciphers, config.data.cipher, admitting_->offer).cipher
                                   : config.data.cipher;
    session_.send_key_message(
        {.options = options_string(config, session_.path().transport, cipher, config.data.framing),
         .peer_info = pulls_ ? "" : PeerInfo::ours(config).serialize()});
}

void RemoteClient::handle_text(std::string_view text, Instant now) {
    if (text == push_request) push_wanted_ = true;
    if (text == "EXIT") close("it left", {}, now);
    // One guess for each question.
    const auto [kind, response] = cut(text, ',');
    if (kind == "CR_RESPONSE" && response.size() <= max_response_size && std::exchange(may_respond_, false)) {
        state_.events.push(server::Responded{info_, crypto::SecretText{response}});
    }
}

void RemoteClient::handle_notice(const Notice& notice, Instant now) {
    if (!keyed_) return;
    keyed_->rotation.handle_notice(notice, now);
    keyed_->mtu_search.handle_notice(notice, now);
    log_traffic_fault(notice, info_->label());
    if (notice.kind == Notice::Kind::mac_learnt) {
        state_.events.push(server::MacLearnt{info_, hex_with_colons(notice.bytes)});
    }
    if (notice.kind == Notice::Kind::moved && state_.switchboard.move_peer(*keyed_->peer, notice.path)) {
        log::limited(log::Level::info, "{}: moved to {}", info_->label(), notice.path.remote);
        session_.set_path(notice.path);
        info_->path = notice.path;
    }
    if (is_occ_notice(notice, OccType::options_request)) {
        const Config& config = *state_.config;
        const std::string options =
            options_string(config, notice.path.transport, terms_.cipher, config.data.framing) + '\0';
        keyed_->peer->send_message(occ_message(OccType::options_reply, bytes_of(options)), state_.transmitter, now);
    }
    if (is_occ_notice(notice, OccType::exit)) close("it left", {}, now);
}

void RemoteClient::watch_tunnel(Instant now) {
    Keyed& keyed = keyed_.value();
    keyed.peer->set_control_round_trip(session_.round_trip());
    if (auto expiry = keyed.keepalive.handle_timeout(*keyed.peer, session_.last_heard(), state_.transmitter, now)) {
        ends_tunnel_ = !expiry->reconnect && state_.point_to_point();
        if (expiry->reconnect) return close(std::move(expiry->reason), {}, now);
        const std::string restart = restart_order(expiry->reason);
        return dismiss(std::move(expiry->reason), restart, now);
    }
    keyed.rotation.handle_timeout(now);
    // During a renegotiation, a token would go to whoever has yet to give the password.
    if (push_wanted_ && !unsent_push_.empty() && session_.key_accepted()) {
        if (gets_tokens()) unsent_push_.push_back(token_option(now));
        if (gets_tokens() && info_->user != info_->first_user) {
            unsent_push_.push_back("auth-token-user " + crypto::to_base64(bytes_of(info_->user)));
        }
        send_push(push_reply, std::exchange(unsent_push_, {}));
    }
    if (now >= token_due()) {
        renew_token_at_ = never;
        if (unsent_push_.empty()) send_push(push_reply, {token_option(now)});
    }
}

Instant RemoteClient::token_due() const {
    return session_.key_accepted() ? renew_token_at_ : never;
}

/// A token with no user's name vouches for nobody, and only external-auth and totp have a use for it.
bool RemoteClient::gets_tokens() const {
    const std::optional<TokenConfig>& tokens = state_.config->server.tokens;
    return token_session_ && (!info_->user.empty() || info_->totp || (tokens && tokens->external_auth));
}

std::string RemoteClient::token_option(Instant now) {
    Tokens& tokens = state_.tokens.value();
    renew_token_at_ = deadline_after(now, tokens.renewal());
    const UnixTime unix_now = unix_time_at(now, state_.unix_time_at_boot);
    const std::string holder = token_holder(state_.config->server, *info_, password_checked_);
    return std::string{"auth-token "}.append(
        tokens.issue(password_checked_ ? info_->user : "", holder, token_session_.value(), unix_now));
}

void RemoteClient::send_push(std::string_view kind, const PushedOptions& options) {
    for (const std::string& message : pack_push(kind, options)) session_.send_text(message);
}

void RemoteClient::refuse(const Refusal& refusal, Instant now) {
    if (stage_ >= Milestone::closing) return;
    if (refusal.is_our_fault) return refuse_for_now(refusal.reason, "it has a fault of its own; see its log", now);
    if (stage_ != Milestone::running || identity_pending_) count_failed_login(refusal.reason, now);
    send_refusal(refusal, now);
}

void RemoteClient::send_refusal(const Refusal& refusal, Instant now) {
    close("AUTH_FAILED: " + refusal.reason,
          refusal.for_client.empty() ? "AUTH_FAILED" : "AUTH_FAILED," + printable(refusal.for_client), now);
}

void RemoteClient::count_failed_login(std::string_view reason, Instant now) {
    state_.failed_logins = {state_.failed_logins.count + 1, fmt::format("{}: {}", info_->label(), reason),
                            unix_time_at(now, state_.unix_time_at_boot)};
}

void RemoteClient::dismiss(std::string reason, std::string_view restart, Instant now) {
    if (keyed_ && !pulls_) send_exit_notice(*keyed_->peer, 2, state_.transmitter, now);
    close(std::move(reason), is_introduced() && pulls_ ? restart : "", now);
}

void RemoteClient::close(std::string reason, std::string_view farewell, Instant now) {
    if (stage_ >= Milestone::closing) return;
    if (stage_ == Milestone::running) {
        log::info("{}: disconnected: {}", info_->label(), reason);
    } else if (session_.remote_id()) {
        log::limited(log::Level::warning, "{}: {}", info_->label(), reason);
    }
    if (stage_ >= Milestone::awaiting_settings) {
        const Traffic traffic = keyed_ ? keyed_->peer->stats().traffic : Traffic{};
        state_.events.push(server::Left{info_, traffic, std::move(reason), ends_tunnel_});
    }
    if (was_asked_about_) state_.events.push(server::Gone{info_});
    if (!farewell.empty()) {
        send_key_message();  // no text can be read before it
        session_.send_text(farewell);
        farewell_ = farewell;
    }
    key_message_due_ = never;
    release_resources();
    stage_ = Milestone::closing;
    forget_at_ = now + farewell_time;
}

}  // namespace vpn
