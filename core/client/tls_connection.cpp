#include "core/client/tls_connection.hpp"

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/control/mismatch.hpp"

namespace vpn {
namespace {

/// An invitation could be a replay, so it may not disturb an attempt younger than this.
constexpr Duration attempt_protection = 2s;
constexpr Duration displacement_memory = 5min;

}  // namespace

void TlsConnection::start_attempt(const Path& path, std::optional<std::size_t> entry, Instant now) {
    entry_ = entry;
    replace(attempt_, std::make_unique<ClientSession>(parts_, credentials_, events_, path, entry, now));
}

void TlsConnection::handle_dialled(const Path& path, std::size_t entry, Instant now) {
    start_attempt(path, entry, now);
    advance(now);
}

void TlsConnection::handle_accepted(const Path& path, Instant now) {
    if (attempt_ && attempt_->answered() && now < attempt_->started() + attempt_protection) {
        return events_.push(connection::LinkUnused{path.link});
    }
    start_attempt(path, std::nullopt, now);
    advance(now);
}

void TlsConnection::handle_link_down(LinkId link, Instant now) {
    for (ClientSession* session : {active_.get(), attempt_.get()}) {
        if (session == nullptr || session->path().link != link) continue;
        session->end(
            {connection::Ended::Cause::link_lost, fmt::format("{} closed the connection", session->path().remote)});
    }
    advance(now);
}

/// A point-to-point TLS server that knows where we are opens a session itself.
bool TlsConnection::is_invitation(const Path& path, Bytes packet, Instant now) const {
    const auto head = ControlHead::peek(packet);
    if (parts_.config.role != Role::p2p_client || !head || head->opcode != Opcode::server_reset) return false;
    if (path.transport != Transport::udp || (attempt_ && now < attempt_->started() + attempt_protection)) return false;
    if (parts_.config.dials() && !(active_ && active_->path().same_peer(path))) return false;
    const Config& config = active_ ? active_->config() : parts_.config;
    const auto unwrapped = Wrapping::configured(parts_.keys.wrapping(config.link), config.data.digest)->unwrap(packet);
    return unwrapped && unwrapped->packet.acks.empty();
}

void TlsConnection::handle_packet(const Path& path, Bytes packet, Instant now) {
    const auto offer_to = [&](const Slot& slot) { return slot && slot->handle_packet(path, packet, now); };
    if (offer_to(active_) || offer_to(attempt_)) return advance(now);
    if (is_invitation(path, packet, now)) {
        start_attempt(path, entry_, now);
        offer_to(attempt_);
        return advance(now);
    }
    if (active_ || (attempt_ && attempt_->answered()) || !explanations_.allows(now)) return;
    const Config& config = attempt_ ? attempt_->config() : parts_.config;
    if (const auto why = explain_control_packet(packet, config, parts_.keys, parts_.keys.wrapping(config.link))) {
        log::limited(log::Level::warning, "{}: {}", path.remote, *why);
    }
}

void TlsConnection::handle_notice(const Notice& notice, Instant now) {
    if (active_) active_->handle_notice(notice, now);
    advance(now);
}

void TlsConnection::handle_network_change(Instant now) {
    if (active_) active_->handle_network_change(now);
    advance(now);
}

void TlsConnection::set_login(const Login& login, Instant now) {
    credentials_.set_login(login);
    advance(now);
}

void TlsConnection::approve_server(const crypto::PeerIdentity& identity, bool approved, Instant now) {
    if (attempt_) attempt_->approve_server(identity, approved);
    if (active_) active_->approve_server(identity, approved);
    advance(now);
}

void TlsConnection::answer_challenge(std::string_view answer, Instant now) {
    if (const Slot& asked = attempt_ ? attempt_ : active_) asked->answer_challenge(answer);
    advance(now);
}

void TlsConnection::disconnect(Instant now) {
    if (active_) active_->say_goodbye(now);
    replace(attempt_);
    replace(active_);
    stall_reported_ = false;
}

void TlsConnection::advance(Instant now) {
    if (active_) {
        active_->advance(now);
        if (active_->ended()) report_end(active_);
    }
    report_stall();
    if (!attempt_) return;
    attempt_->advance(now);
    if (attempt_->peer()) promote_attempt(now);
    for (Slot* slot : {&attempt_, &active_}) {
        if (*slot && (*slot)->ended()) report_end(*slot);
    }
    report_stall();  // a recovery waits for the attempt's verdict
}

void TlsConnection::promote_attempt(Instant now) {
    // The server answered a new handshake while it ignored the old session: it had forgotten us.
    if (std::exchange(stall_reported_, false) && parts_.config.mode == Mode::tls) {
        if (last_displaced_ != never && now < last_displaced_ + displacement_memory) {
            log::limited(log::Level::warning,
                         "the server keeps forgetting this session; if two devices share one certificate, give each "
                         "its own");
        }
        last_displaced_ = now;
    }
    replace(active_, std::move(attempt_));
}

void TlsConnection::report_stall() {
    if (!active_ || active_->stalled() == stall_reported_) return;
    if (active_->stalled()) {
        stall_reported_ = true;
        events_.push(connection::Stalled{});
    } else if (!attempt_ || !attempt_->committed()) {
        stall_reported_ = false;
        replace(attempt_);
        events_.push(connection::Recovered{});
    }
}

void TlsConnection::report_end(Slot& slot) {
    connection::Ended ended = slot->ended().value();
    replace(slot);
    if (!active_) stall_reported_ = false;
    ended.still_connected = active_ != nullptr;
    ended.still_trying = attempt_ != nullptr;
    events_.push(std::move(ended));
}

void TlsConnection::replace(Slot& slot, Slot successor) {
    const Slot former = std::exchange(slot, std::move(successor));
    if (!former) return;
    const LinkId link = former->path().link;
    const auto uses_link = [&](const Slot& other) { return other && other->path().link == link; };
    if (!uses_link(active_) && !uses_link(attempt_)) events_.push(connection::LinkUnused{link});
}

Instant TlsConnection::next_timeout() const {
    return std::min(active_ ? active_->next_timeout() : never, attempt_ ? attempt_->next_timeout() : never);
}

}  // namespace vpn
