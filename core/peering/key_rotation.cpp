#include "core/peering/key_rotation.hpp"

#include "core/base/log.hpp"
#include "crypto/random.hpp"

namespace vpn {
namespace {

/// Time for the peer to start receiving with a key after it has acknowledged everything.
constexpr Duration usual_changeover_delay = 400ms;
/// OpenVPN acknowledges a password before its script has judged it, and drops data until then.
constexpr Duration changeover_delay_with_password = 10s;

/// A server spreads its clients' renegotiations out.
Seconds shortest_key_life(const Config& config) {
    const Seconds longest = config.tls.renegotiate_after;
    const Seconds usual = config.role == Role::server ? longest - longest / 10 : longest;
    return std::min(config.tls.renegotiate_after_min.value_or(usual), longest);
}

}  // namespace

KeyRotation::KeyRotation(Session& session, Peer& peer, const Config& config, const Terms& terms, Instant now)
    : session_{session},
      peer_{peer},
      as_server_{config.is_tls_server()},
      by_exporter_{terms.key_exporter},
      shortest_life_{shortest_key_life(config)},
      longest_life_{config.tls.renegotiate_after},
      transition_window_{config.tls.transition_window},
      handshake_window_{config.tls.handshake_window},
      changeover_delay_{config.credentials.use_password ? changeover_delay_with_password : usual_changeover_delay} {
    if (longest_life_ > 0s) changeover_delay_ = std::min(changeover_delay_, Duration{longest_life_} / 2);
    if (terms.dynamic_tls_crypt) session_.wrap_renegotiations();
    install(now);
    peer_.send_with(newest_);
}

void KeyRotation::install(Instant now) {
    newest_ = session_.key_id();
    peer_.install_key(newest_, session_.data_keys(by_exporter_), as_server_ ? 1 : 0, as_server_ ? 0 : 1);
    session_.accept_key();
    const auto spread = static_cast<std::uint32_t>((longest_life_ - shortest_life_).count());
    renegotiate_at_ = longest_life_ > 0s ? now + shortest_life_ + Seconds{crypto::random_below(spread + 1)} : never;
}

void KeyRotation::install_next(Instant now) {
    older_ = newest_;
    install(now);
    change_over_at_ = now + handshake_window_;  // withholding an ack must not keep the old key alive
    retire_at_ = now + transition_window_;
    log::detail("{}: renegotiated; key id {}", session_.path().remote, newest_);
}

void KeyRotation::change_over() {
    peer_.send_with(newest_);
    change_over_at_ = never;
    awaits_verdict_ = false;
}

void KeyRotation::await_verdict(Instant deadline) {
    if (retire_at_ == never || !session_.key_accepted()) return;
    peer_.send_with(older_.value());
    change_over_at_ = std::min(deadline, retire_at_);
    awaits_verdict_ = true;
}

void KeyRotation::handle_renegotiating() {
    change_over();
    renegotiate_at_ = never;
}

void KeyRotation::handle_notice(const Notice& notice, Instant now) {
    if (notice.key_id != newest_ || !session_.key_accepted()) return;
    if (notice.kind == Notice::Kind::first_packet) change_over();
    if (notice.kind == Notice::Kind::key_worn) renegotiate_at_ = now;
}

void KeyRotation::handle_timeout(Instant now) {
    if (change_over_at_ != never && !awaits_verdict_ && session_.all_acknowledged()) {
        change_over_at_ = std::min(change_over_at_, now + changeover_delay_);
    }
    if (now >= change_over_at_) change_over();
    if (change_over_at_ != never) return;
    if (now >= retire_at_) {
        peer_.retire_key(older_.value());
        retire_at_ = never;
    }
    if (now >= renegotiate_at_) {
        session_.renegotiate(now);
        renegotiate_at_ = never;
    }
}

Instant KeyRotation::next_timeout() const {
    return change_over_at_ != never ? change_over_at_ : std::min(retire_at_, renegotiate_at_);
}

}  // namespace vpn
