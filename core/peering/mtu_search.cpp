#include "core/peering/mtu_search.hpp"

#include "core/base/log.hpp"
#include "core/peering/keepalive.hpp"
#include "crypto/random.hpp"

namespace vpn {
namespace {

/// The last is what the default mssfix allows.
constexpr std::array<std::size_t, 6> probe_sizes{1000, 1200, 1280, 1360, 1420, 1492};
/// At 30% loss each way, all these probes fail one time in 180,000. The rounds last as long as the longest way down,
/// so that answers which were only late have time to come.
constexpr int rounds_to_rule_out = probe_sizes.size();
constexpr int probes_per_round_up = 3;
constexpr Duration longest_round = 1s;
/// Without a control channel there is no measure of the round trip.
constexpr Duration static_key_round = 400ms;
constexpr Duration widening_interval = 10min;

}  // namespace

MtuSearch::MtuSearch(Peer& peer, Session* session, Transmitter& transmitter, Instant now)
    : peer_{peer}, session_{session}, transmitter_{transmitter}, found_{probe_sizes.back()} {
    restart(now);
}

void MtuSearch::restart(Instant now) {
    widen_at_ = now;
    start(now);
    if (running()) heed_route(now);  // traffic does not wait for the first round
}

void MtuSearch::start(Instant now) {
    const std::optional<Path> path = peer_.path();
    const bool is_of_use = peer_.options().mssfix.bytes != 0 || peer_.options().fragment.bytes != 0;
    if (!is_of_use || !path || path->transport != Transport::udp) return;
    size_ = ceiling_ = now >= widen_at_ ? probe_sizes.back() : found_;
    proved_ = 0;
    round_ends_ = now;
    answers_before_round_.reset();
}

/// The kernel would send a larger probe in fragments, and an answer to that would prove nothing.
void MtuSearch::heed_route(Instant now) {
    if (const std::size_t mtu = peer_.learn_route_mtu(transmitter_, now)) ceiling_ = std::min(ceiling_, mtu);
    size_ = std::min(size_, ceiling_);
}

void MtuSearch::handle_notice(const Notice& notice, Instant now) {
    if (is_occ_notice(notice, OccType::options_reply)) ++replies_;
    if (notice.kind != Notice::Kind::tcp_flowing) return;
    // The search follows the traffic, because a flow that hangs gives no further notice.
    if (recheck_at_ != never && !running()) start(now);
    recheck_at_ = now + tcp_notice_interval;
}

void MtuSearch::handle_timeout(Instant now, bool others_ask) {
    if (!running() && now >= recheck_at_) {
        recheck_at_ = never;
        start(now);
    }
    if (!running()) return;
    if (others_ask || (session_ != nullptr && !(session_->key_accepted() && session_->all_acknowledged()))) {
        answers_before_round_.reset();
        round_ends_ = never;
        return;
    }
    if (answers_before_round_) {
        const bool answered = answers() > *answers_before_round_;
        // A round is waited out, or its other answers would be credited to the next size.
        if (now < round_ends_ && !(answered && size_ == ceiling_)) return;
        judge_round(answered, now);
    }
    if (running()) send_round(now);
}

void MtuSearch::send_round(Instant now) {
    heed_route(now);
    answers_before_round_ = answers();
    round_ends_ = now + (session_ != nullptr ? std::min(session_->retransmit_wait(), longest_round) : static_key_round);
    for (int left = proved_ != 0 ? probes_per_round_up : 1; left > 0; --left) {
        if (session_ != nullptr) {
            session_->send_probe(transmitter_, size_);
            continue;
        }
        Buffer request = occ_message(OccType::options_request);
        const std::size_t unpadded = request.size();
        request.resize(std::max(unpadded, peer_.largest_message(size_)));
        crypto::fill_random(MutableBytes{request}.subspan(unpadded));  // or compression would shrink it
        peer_.send_message(request, transmitter_, now);
    }
}

void MtuSearch::judge_round(bool answered, Instant now) {
    if (answered) {
        proved_ = size_;
        misses_ = 0;
        if (size_ == ceiling_) return finish(now);
        size_ = *std::ranges::upper_bound(probe_sizes, size_);
    } else if (proved_ != 0 ? ++misses_ == rounds_to_rule_out : size_ <= probe_sizes.front()) {
        finish(now);
    } else if (proved_ == 0) {
        size_ = *std::prev(std::ranges::lower_bound(probe_sizes, size_));
    }
}

void MtuSearch::finish(Instant now) {
    size_ = 0;
    // If no size is answered, nothing is learnt.
    if (proved_ != 0) {
        const bool narrow = proved_ < probe_sizes.back();
        if (std::exchange(found_, proved_) != proved_ && narrow) {
            log::limited(log::Level::info, "the path to {} takes no larger packets, so TCP is clamped to {} bytes",
                         peer_.path().value_or(Path{}).remote, found_);
        }
        peer_.set_path_mtu(narrow ? found_ : 0);
        if (now >= widen_at_) widen_at_ = now + widening_interval;
    }
    if (peer_.warn_tcp_senders(transmitter_, now)) recheck_at_ = now + tcp_notice_interval;
}

}  // namespace vpn
