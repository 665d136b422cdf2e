#include "core/doctor/trial.hpp"

#include "core/base/format.hpp"
#include "core/client/client_session.hpp"
#include "core/peering/terms.hpp"
#include "core/tunnel/dial.hpp"

namespace vpn::doctor {
namespace {

constexpr Duration longest_silence = 5s;

}  // namespace

Trial::Trial(const Peering::Wiring& wiring, std::size_t entry, const Path& path, bool has_key, Contact& contact,
             Instant now)
    : wiring_{wiring},
      contact_{contact},
      has_key_{has_key},
      started_{now},
      session_{client_setup(wiring, select_connection(wiring.config, entry), path, now), wiring.config.tls, now} {
    contact_.problem = fmt::format("no answer from {}; check the address and port, any firewall on the way, and {}",
                                   contact_.peer, key_advice(wiring.config, entry));
    contact_.over_tcp = path.transport == Transport::tcp;
    session_.open();
}

void Trial::handle_packet(Bytes packet, Instant now) {
    const std::uint64_t acks = session_.bare_acks();
    if (contact_.is_over || !session_.handle_packet(packet, now)) return;
    if (!std::exchange(contact_.has_answered, true)) {
        if (const auto time = session_.peer_time())
            contact_.clock_lead = *time - unix_time_at(now, wiring_.unix_time_at_boot);
        contact_.problem = fmt::format(
            "{} fell silent in mid-handshake, as OpenVPN does when it refuses a certificate; see its log, and if the "
            "path drops large packets, lower max-packet-size",
            contact_.peer);
        if (!has_key_) return contact_.end("");
    }
    if (session_.bare_acks() > acks) survey_.handle_answer(now);
    advance(now);
}

void Trial::tick(Instant now) {
    if (contact_.is_over) return;
    advance(now);
    if (!is_established_ || !session_.all_acknowledged()) {
        if (contact_.has_answered && now > session_.last_heard() + longest_silence) contact_.is_over = true;
        // What was sent twice is acknowledged twice, which must not pass for a probe's answer. That takes at most a
        // round trip more, and a handshake takes three.
        survey_at_ = now + std::min<Duration>((now - started_) / 2, 1s);
        return;
    }
    if (now < survey_at_) return;
    if (const auto size = survey_.tick(now)) session_.send_probe(wiring_.transmitter, *size);
    contact_.line = survey_.measure();
    if (contact_.line && contact_.line->loss < 1 && !contact_.is_over) contact_.problem.clear();
    if (survey_.is_done()) contact_.is_over = true;
}

void Trial::advance(Instant now) {
    while (const auto event = session_.poll_event()) {
        if (std::holds_alternative<session::TlsEstablished>(*event)) is_established_ = true;
        if (const auto* failed = std::get_if<session::Failed>(&*event)) contact_.end(failed->reason);
    }
    session_.flush(wiring_.transmitter, now);
}

}  // namespace vpn::doctor
