#include "core/client/mtu_search.hpp"

#include "core/base/log.hpp"

namespace vpn {
namespace {

/// Outer packet sizes, in the order tried. The first is what the default mssfix allows. Repeats allow for loss.
constexpr std::array<std::size_t, 11> probe_sizes{1492, 1492, 1492, 1420, 1420, 1360, 1360, 1280, 1280, 1200, 1000};
constexpr Duration longest_probe_wait = 1s;

}  // namespace

MtuSearch::MtuSearch(Session& session, Peer& peer, Instant now)
    : session_{session}, peer_{peer}, next_probe_{session.path().transport == Transport::udp ? now : never} {}

void MtuSearch::handle_timeout(Transmitter& transmitter, Instant now) {
    if (finished()) return;
    if (session_.last_ack() > last_probe_) {
        const std::size_t answered = probe_sizes.at(probes_sent_ - 1);
        const bool narrow = answered < probe_sizes.front();
        if (narrow) log::info("larger packets get no answer on this path; TCP is clamped to {} bytes", answered);
        peer_.set_path_mtu(narrow ? answered : 0);
        next_probe_ = never;
    }
    if (now < next_probe_) return;
    // A message in flight would draw an ack that says nothing about size. If no size is answered, nothing is learnt.
    if (!session_.all_acknowledged() || probes_sent_ == probe_sizes.size()) {
        next_probe_ = probes_sent_ == 0 && session_.key_accepted() ? now + session_.retransmit_wait() : never;
        return;
    }
    session_.send_probe(transmitter, probe_sizes.at(probes_sent_++));
    last_probe_ = now;
    next_probe_ = now + std::min(session_.retransmit_wait(), longest_probe_wait);
}

}  // namespace vpn
