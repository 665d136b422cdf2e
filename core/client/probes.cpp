#include "core/client/probes.hpp"

#include "core/data/notice.hpp"

namespace vpn {
namespace {

constexpr Duration silence_before_asking = 1s;
constexpr Duration shortest_probe_interval = 250ms;
constexpr Duration quiet_poll_interval = 10ms;
/// At 30% loss each way, this many probes all fail one time in sixty.
constexpr int probes_before_alarm = 6;
/// TCP reports a dead peer by itself, and a probe may wait behind much data.
constexpr Duration patience_on_tcp = 4s;

}  // namespace

std::uint64_t StallDetector::packets_heard() const {
    return session_.packets_heard() + peer_.stats().traffic.packets_in;
}

void StallDetector::suspect(Instant now) {
    if (!asking() || packets_heard() > heard_when_asked_) asking_since_ = now;
    heard_when_asked_ = packets_heard();
    next_check_ = now;
}

void StallDetector::handle_timeout(Transmitter& transmitter, Instant now) {
    if (asking_since_ == never && now < next_check_) return;
    const PeerStats stats = peer_.stats();
    const Instant heard = std::max(stats.last_received, session_.last_heard());
    if (packets_heard() > heard_when_asked_) {
        asking_since_ = never;
        stalled_ = false;
    }
    if (asking_since_ == never) {
        const bool awaits_answer = stats.unanswered_since && stats.last_traffic > heard;
        next_check_ = (awaits_answer ? std::max(*stats.unanswered_since, heard) : now) + silence_before_asking;
        if (now < next_check_) return;
        asking_since_ = now;
        heard_when_asked_ = packets_heard();
    }
    if (now < next_check_) return;

    const bool on_tcp = session_.path().transport == Transport::tcp;
    const Duration interval = on_tcp ? patience_on_tcp : std::max(shortest_probe_interval, session_.retransmit_wait());
    stalled_ = now - asking_since_ >= (on_tcp ? interval : probes_before_alarm * interval);
    // Only data moves us to a new address, and until then the server ignores our control packets.
    peer_.send_message(ping_message, transmitter, now);
    session_.send_probe(transmitter);
    next_check_ = now + (stalled_ ? std::max(interval, silence_before_asking) : interval);
}

void PathCheck::start(Instant now) {
    probe_at_ = now;
    acks_before_.reset();
}

void PathCheck::handle_timeout(Session& session, Transmitter& transmitter, Instant now) {
    if (acks_before_ && session.bare_acks() > *acks_before_) probe_at_ = never;
    if (now < probe_at_) return;
    const bool is_quiet = session.all_acknowledged();
    probe_at_ = now + (is_quiet ? shortest_probe_interval : quiet_poll_interval);
    if (!is_quiet) return;
    acks_before_ = session.bare_acks();
    session.send_probe(transmitter);
}

}  // namespace vpn
