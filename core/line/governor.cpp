#include "core/line/governor.hpp"

#include <cmath>

namespace vpn::line {
namespace {

/// Below this, a few packets make a queue and the readings are too coarse. In bytes a second.
constexpr double least_rate = 32'000;
/// The share of the rate that a drain holds back.
constexpr double least_cut = 0.05, deepest_cut = 0.2;
constexpr double cruise_share = 0.99;
/// A drain has failed if the queue shrinks by less than this much of what was held back.
constexpr double least_effect = 0.6;
constexpr Duration shortest_test = 80ms;
constexpr Duration shortest_pause = 2s;
constexpr Duration first_pause = 10s;
constexpr Duration longest_pause = 30s;
/// A line that has not been full for so long is left open again.
constexpr Duration rate_lifetime = 30s;

/// Flat at first, and twice the rate after 2 s.
double climb(Duration time) {
    return std::exp(0.09 * std::pow(in_seconds(time), 3));
}

}  // namespace

double Governor::rate(Instant now) const {
    if (state_ == State::open) return 0;
    if (state_ == State::draining && now < drained_at_) return (1 - cut_) * capacity_;
    return cruise_share * capacity_ * climb(climbed_);
}

void Governor::add(const Reading& reading, Duration tolerated, Instant now) {
    if (reading.is_fast) {
        state_ = State::open;
    } else if (state_ == State::draining) {
        watch_drain(reading, now);
    } else if (state_ == State::cruising) {
        cruise(reading, now);
    } else if (reading.stands_over(tolerated) && reading.rate >= least_rate && may_try(reading, now)) {
        if (now > since_ + 2 * longest_pause) pause_ = {};
        tries_left_ = 0;
        drain(reading, deepest_cut, now);
    }
    last_reading_ = now;
}

bool Governor::may_try(const Reading& reading, Instant now) const {
    const bool others_have_left = reading.rate > 1.5 * capacity_;
    return now >= since_ + (others_have_left ? std::min(pause_, shortest_pause) : pause_);
}

void Governor::drain(const Reading& reading, double cut, Instant now) {
    if (reading.rate < least_rate) return give_way(now);
    state_ = State::draining;
    since_ = last_backlog_ = now;
    capacity_ = reading.rate;
    cut_ = cut;
    climbed_ = {};
    first_.reset();
    drained_at_ = never;
}

void Governor::watch_drain(const Reading& reading, Instant now) {
    if (reading.sent < since_) {
        // The reading that began the drain may have spanned a change of rate.
        if (reading.stands_over(Meter::slight_queue)) capacity_ = std::max(reading.rate, least_rate);
        return;
    }
    if (reading.rate > 1.1 * capacity_) capacity_ = reading.rate;  // it spanned a stall
    if (reading.queue <= Meter::slight_queue + reading.noise) {
        state_ = State::cruising;
        since_ = now;
        tries_left_ = 2;
        return;
    }
    if (!first_) first_ = reading;
    // Waiting for the echo of an empty queue would leave the line short for a round trip.
    drained_at_ = reading.sent + std::chrono::duration_cast<Duration>(reading.queue / cut_);

    const Duration tested = reading.sent - first_->sent;
    const Duration shrunk = first_->queue - reading.queue + reading.noise;
    if (tested < shortest_test || shrunk >= tested * cut_ * least_effect) return;
    if (tries_left_-- == 0) return give_way(now);
    drain(reading, deepest_cut, now);  // the line may have slowed once more
}

void Governor::cruise(const Reading& reading, Instant now) {
    if (reading.stands_over(Meter::slight_queue)) {
        // A drain that is over before its first echo is back cannot be ended in time.
        const double cut = in_seconds(reading.queue) / in_seconds(2 * (now - reading.sent) + 1ms);
        return drain(reading, std::clamp(cut, least_cut, deepest_cut), now);
    }
    if (last_backlog_ >= last_reading_) climbed_ += std::min<Duration>(now - last_reading_, 200ms);
    if (climb(climbed_) > 4 || now > last_backlog_ + rate_lifetime) state_ = State::open;
}

void Governor::give_way(Instant now) {
    state_ = State::open;
    pause_ = std::clamp(2 * pause_, first_pause, longest_pause);
    since_ = now;
}

}  // namespace vpn::line
