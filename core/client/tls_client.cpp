#include "core/client/tls_client.hpp"

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/control/mismatch.hpp"

namespace vpn {
namespace {

/// An invitation could be a replay, so it may not disturb an attempt younger than this.
constexpr Duration attempt_protection = 2s;
constexpr Duration displacement_memory = 5min;

}  // namespace

void TlsClient::start_attempt(const Path& path, std::optional<std::size_t> entry, Instant now) {
    entry_ = entry;
    replace(attempt_, std::make_unique<ClientSession>(wiring_, credentials_, events_, path, entry, now));
}

bool TlsClient::is_occupied() const {
    return active_ && wiring_.config.tls.single_session;
}

void TlsClient::handle_dialled(const Path& path, std::size_t entry, Instant now) {
    start_attempt(path, entry, now);
    advance(now);
}

void TlsClient::handle_accepted(const Path& path, Instant now) {
    if (is_occupied() || (attempt_ && attempt_->answered() && now < attempt_->started() + attempt_protection)) {
        return events_.push(peering::LinkUnused{path.link});
    }
    start_attempt(path, std::nullopt, now);
    advance(now);
}

void TlsClient::handle_link_down(LinkId link, Instant now) {
    for (ClientSession* session : {active_.get(), attempt_.get(), delayed_.get()}) {
        if (session == nullptr || session->path().link != link) continue;
        session->end(
            {peering::Ended::Cause::link_lost, fmt::format("{} closed the connection", session->path().remote)});
    }
    advance(now);
}

/// A point-to-point TLS server that knows where we are opens a session itself.
bool TlsClient::is_invitation(const Path& path, Bytes packet, Instant now) const {
    if (is_occupied()) return false;
    const auto head = ControlHead::peek(packet);
    if (wiring_.config.role != Role::p2p_client || !head || head->opcode != Opcode::server_reset) return false;
    if (path.transport != Transport::udp || (attempt_ && now < attempt_->started() + attempt_protection)) return false;
    if (wiring_.config.dials() && !(active_ && active_->path().same_peer(path))) return false;
    const Config& config = active_ ? active_->config() : wiring_.config;
    const auto unwrapped = Wrapping::configured(wiring_.keys.wrapping(config.link), config.data.digest)->unwrap(packet);
    return unwrapped && unwrapped->packet.acks.empty();
}

void TlsClient::handle_packet(const Path& path, Bytes packet, Instant now) {
    const auto offer_to = [&](const Slot& slot) { return slot && slot->handle_packet(path, packet, now); };
    const bool awaits_server = attempt_ && !attempt_->answered() && wiring_.config.role == Role::client;
    if (offer_to(active_) || offer_to(delayed_) || offer_to(attempt_)) {
        if (const auto time = awaits_server ? attempt_->peer_time() : std::nullopt)
            server_time_at_boot_ = *time - whole_seconds(now.time_since_epoch());
        return advance(now);
    }
    if (is_invitation(path, packet, now)) {
        start_attempt(path, entry_, now);
        offer_to(attempt_);
        return advance(now);
    }
    // What comes from elsewhere says nothing of the settings of the server that we dialled.
    const bool from_elsewhere = wiring_.config.dials() && !(attempt_ && attempt_->path().same_peer(path));
    if (active_ || from_elsewhere || (attempt_ && attempt_->answered()) || !explanations_.allows(now)) return;
    const Config& config = attempt_ ? attempt_->config() : wiring_.config;
    if (const auto why = explain_control_packet(packet, config, wiring_.keys, wiring_.keys.wrapping(config.link))) {
        log::limited(log::Level::warning, "{}: {}", path.remote, *why);
    }
}

void TlsClient::handle_notice(const Notice& notice, Instant now) {
    if (active_) active_->handle_notice(notice, now);
    advance(now);
}

void TlsClient::handle_network_change(Instant now) {
    if (active_) active_->handle_network_change(now);
    advance(now);
}

void TlsClient::check_path(Instant now) {
    if (active_) active_->check_path(now);
    advance(now);
}

void TlsClient::approve_server(const crypto::PeerIdentity& identity, bool approved, Instant now) {
    if (attempt_) attempt_->approve_server(identity, approved);
    if (active_) active_->approve_server(identity, approved);
    advance(now);
}

void TlsClient::answer_challenge(std::string_view answer, Instant now) {
    if (const Slot& asked = attempt_ ? attempt_ : active_) asked->answer_challenge(answer);
    advance(now);
}

void TlsClient::disconnect(Instant now) {
    if (active_) active_->say_goodbye(now);
    for (Slot* slot : {&delayed_, &attempt_, &active_}) replace(*slot);
    stall_reported_ = false;
}

void TlsClient::advance(Instant now) {
    if (active_) {
        active_->advance(now);
        if (active_->ended()) report_end(active_);
    }
    if (delayed_) review_delayed(now);
    report_stall();
    if (!attempt_) return;
    attempt_->advance(now);
    if (attempt_->peer()) promote_attempt(now);
    for (Slot* slot : {&attempt_, &active_}) {
        if (*slot && (*slot)->ended()) report_end(*slot);
    }
    report_stall();  // a recovery waits for the attempt's verdict
    if (!attempt_ || !attempt_->silent() || delayed_) return;
    delayed_ = std::move(attempt_);
    events_.push(peering::Delayed{
        fmt::format("{} has our login and says nothing; waiting, as it may be checking it", delayed_->path().remote),
        delayed_->started() + delayed_->config().tls.handshake_window});
}

void TlsClient::review_delayed(Instant now) {
    if (!delayed_->silent()) {
        replace(attempt_, std::move(delayed_));
        return events_.push(peering::Resumed{attempt_->path()});
    }
    // A busy server answers in order. One that answers a later packet first has forgotten or refused the login.
    if (attempt_ && attempt_->answered() && attempt_->has_same_server(*delayed_)) {
        delayed_->end_in_silence();
        replace(attempt_);
    }
    delayed_->advance(now);
    if (delayed_->ended()) report_end(delayed_);
}

void TlsClient::promote_attempt(Instant now) {
    // The server answered a new handshake while it ignored the old session: it had forgotten us.
    if (std::exchange(stall_reported_, false) && wiring_.config.mode == Mode::tls) {
        if (last_displaced_ != never && now < last_displaced_ + displacement_memory) {
            log::limited(log::Level::warning,
                         "the server keeps forgetting this session; if two devices share one certificate, give each "
                         "its own");
        }
        last_displaced_ = now;
    }
    replace(delayed_);
    replace(active_, std::move(attempt_));
}

void TlsClient::report_stall() {
    if (!active_ || is_occupied() || active_->stalled() == stall_reported_) return;
    if (active_->stalled()) {
        stall_reported_ = true;
        events_.push(peering::Stalled{});
    } else if (!delayed_ && (!attempt_ || !attempt_->committed())) {
        stall_reported_ = false;
        replace(attempt_);
        events_.push(peering::Recovered{});
    }
}

void TlsClient::report_end(Slot& slot) {
    peering::Ended ended = slot->ended().value();
    replace(slot);
    if (!active_) stall_reported_ = false;
    ended.still_connected = active_ != nullptr;
    ended.still_trying = attempt_ != nullptr;
    events_.push(std::move(ended));
}

void TlsClient::replace(Slot& slot, Slot successor) {
    const Slot former = std::exchange(slot, std::move(successor));
    if (!former) return;
    const LinkId link = former->path().link;
    const auto uses_link = [&](const Slot& other) { return other && other->path().link == link; };
    if (!uses_link(active_) && !uses_link(attempt_) && !uses_link(delayed_)) events_.push(peering::LinkUnused{link});
}

Instant TlsClient::next_timeout() const {
    const auto of = [](const Slot& slot) { return slot ? slot->next_timeout() : never; };
    return std::min({of(active_), of(attempt_), of(delayed_)});
}

}  // namespace vpn
