#include "core/line/meter.hpp"

namespace vpn::line {
namespace {

/// No round trip is longer, and after such a pause the samples before it say nothing.
constexpr Duration longest_silence = 10s;
/// Clocks take years to part so far. A peer that says they have must not make the sums overflow.
constexpr Duration farthest_drift = 1h;
constexpr double fast_packet_rate = 50'000;

std::uint32_t missing_in(const Tally& tally) {
    return tally.expected - tally.received;
}

}  // namespace

void LossRate::add(const Tally& step, Instant now, double memory) {
    // Idle time says nothing about the line, so it forgets little.
    const Duration elapsed = std::min<Duration>(now - std::exchange(updated, now), 1s);
    const double kept = std::max(0.0, 1 - step.expected / memory - in_seconds(elapsed) / 20);
    packets = packets * kept + step.expected;
    lost = lost * kept + static_cast<std::int32_t>(missing_in(step));
    gaps = gaps * kept + step.gaps;
}

void RecentMinimum::add(Duration value, Instant now) {
    constexpr Duration turn = 10s;
    if (now >= turns_at_) {
        previous_ = turns_at_ != Instant{} && now < turns_at_ + turn ? current_ : value;
        current_ = value;
        turns_at_ = now + turn;
    }
    current_ = std::min(current_, value);
}

bool Meter::add(const Echo& echo, Stamp answered, Instant now) {
    const Duration away = between(echo.sent, stamp_of(now));
    const Duration held = between(echo.arrived, answered);
    const Sample last = samples_.front();
    Sample sample{.sent = now - away, .echo = echo};
    if (held < 0s || away < held || away > longest_silence || sample.sent <= last.sent) return false;

    const Duration change = between(last.echo.arrived - last.echo.sent, echo.arrived - echo.sent);
    sample.passage = last.passage + change;
    if (std::chrono::abs(sample.passage) > farthest_drift) {
        *this = {};
        return false;
    }

    const Duration round_trip = away - held;
    round_trip_ = (7 * round_trip_.value_or(round_trip) + round_trip) / 8;
    least_round_trip_.add(round_trip, now);

    if (sample.sent > last.sent + longest_silence) sample_count_ = 0;
    if (sample_count_ > 0) jitter_ += (std::min<Duration>(std::chrono::abs(change), 2 * jitter_ + 2ms) - jitter_) / 16;
    least_passage_.add(sample.passage, now);
    std::shift_right(samples_.begin(), samples_.end(), 1);
    samples_.front() = sample;
    sample_count_ = std::min(sample_count_ + 1, samples_.size());

    read_queue();
    if (sample_count_ == 1) settled_ = missing_in(echo.tally);
    if (sample_count_ > 2) count_loss(now);
    return true;
}

void Meter::read_queue() {
    const Sample& latest = samples_.front();
    const Sample& oldest = samples_[sample_count_ - 1];
    reading_ = {.sent = latest.sent, .queue = latest.passage - least_passage_.get(), .noise = 3 * jitter_ / 2};
    const double seconds = in_seconds(between(oldest.echo.arrived, latest.echo.arrived));
    if (seconds <= 0) return;
    const Tally step = latest.echo.tally - oldest.echo.tally;
    const double packets = step.received;
    reading_.rate = (step.bytes + packets * outer_overhead) / seconds / (1 - std::min(random_loss_.fraction(), 0.5));
    reading_.is_fast = packets / seconds > fast_packet_rate;
    if (sample_count_ < samples_.size()) return;
    reading_.standing = std::ranges::min(samples_, {}, &Sample::passage).passage - least_passage_.get();
}

/// Of the stretch before the latest: what is missing at one echo and there at the next was only late.
void Meter::count_loss(Instant now) {
    const Sample& end = samples_[1];
    const Sample& start = samples_[2];
    const auto unsettled = [&](const Sample& sample) {
        return static_cast<std::int32_t>(missing_in(sample.echo.tally) - settled_);
    };
    const auto lost = static_cast<std::uint32_t>(std::max(0, std::min(unsettled(end), unsettled(samples_[0]))));
    settled_ += lost;
    Tally step = end.echo.tally - start.echo.tally;
    step.received = step.expected - lost;
    all_loss_.add(step, now);

    const bool is_queued = std::max(end.passage, start.passage) - least_passage_.get() > slight_queue + reading_.noise;
    // An outage, or a policer, which drops what is too much without queueing it.
    const bool is_heavy = lost >= 8 && lost > step.expected / 4;
    if (is_heavy && !is_queued && now < std::exchange(last_heavy_loss_, now) + 500ms) last_policed_ = now;
    const bool is_congested = is_queued || is_heavy || reading_.is_fast || last_shed_ >= start.sent;
    if (!is_congested || lost == 0) packets_judged_ += step.expected;
    if (is_congested) return;

    random_loss_.add(step, now);
    latest_loss_.add(step, now, 128);
    // A long clean past must not hide that the line has turned bad.
    if (latest_loss_.lost > 2.5 + 4 * latest_loss_.packets * random_loss_.fraction()) random_loss_ = latest_loss_;
}

}  // namespace vpn::line
