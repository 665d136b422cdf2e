#include "core/line/line.hpp"

#include <cmath>

namespace vpn::line {
namespace {

/// A shorter queue does little harm, and is what lets TCP keep a line full.
constexpr Duration tolerated_queue = 30ms;
constexpr Duration report_interval = 20ms;
/// Less counts as none.
constexpr double least_loss = 0.001;
/// So many packets show, nearly always, a loss that would cripple TCP.
constexpr std::uint64_t packets_to_prove_clean = 1000;
/// Nearer than this, TCP makes up for a first loss in no time.
constexpr Duration long_round_trip = 10ms;
constexpr Duration fullness_lifetime = 5s;
/// Repairs would hide a policer's drops, and the senders would go on speeding up.
constexpr Duration policer_pause = 5s;
/// Under `shaper N`, one report in this many bytes leaves nine tenths for traffic.
constexpr double bytes_for_each_report = 600;

}  // namespace

Line::Line(const LineSettings& settings) : settings_{settings} {
    if (!repair_available()) settings_.repair = Wish::unable;
}

bool Line::note_arrivals(const Tally& step, Instant now) {
    const std::lock_guard lock{mutex_};
    arrivals_ = arrivals_ + step;
    loss_in_.add(step, now);
    packets_since_report_ += step.received;
    return is_report_due(now);
}

/// Every 20 ms in a transfer, and ever more rarely as packets get fewer.
bool Line::is_report_due(Instant now) const {
    const Duration elapsed = now - last_report_;
    if (settings_.rate_limit > 0 && in_seconds(elapsed) * settings_.rate_limit < bytes_for_each_report) return false;
    if (echo_ && reports_sent_ < 3) return true;  // both ends want a round trip before a transfer starts
    return elapsed >= report_interval && elapsed >= 20 * report_interval / (packets_since_report_ + 1);
}

void Line::handle_report(const Report& report, Instant now) {
    const std::lock_guard lock{mutex_};
    echo_ = Echo{report.sent, stamp_of(now), arrivals_};
    repairs_ = is_wanted(settings_.repair, report.repair) && !sending_.is_stream;
    shapes_ = is_wanted(settings_.shaping, report.shaping);
    if (!report.echo || !meter_.add(*report.echo, report.sent, now)) return;
    reports_since_echo_ = 0;

    const Reading& reading = meter_.reading();
    if (reading.stands_over(Meter::slight_queue)) last_full_ = now;
    if (!shapes_ || sending_.is_stream) return;
    // Unless we answer a queue by pacing, it puts an end to repair.
    const bool needs_repair = repairs_ && meter_.random_loss().fraction() >= least_loss;
    governor_.add(reading, needs_repair ? Meter::slight_queue : tolerated_queue, now);
}

void Line::forget_path() {
    const std::lock_guard lock{mutex_};
    meter_ = {};
    governor_ = {};
    reports_sent_ = 0;
    last_full_ = {};
}

void Line::set_control_round_trip(std::optional<Duration> round_trip) {
    const std::lock_guard lock{mutex_};
    control_round_trip_ = round_trip;
}

Plan Line::plan(const Sending& sending, Instant now) {
    const std::lock_guard lock{mutex_};
    packets_since_report_ += sending.packets - sending_.packets;
    if (sending.shed != sending_.shed) meter_.note_shed(now);
    sending_ = sending;
    if (sending.has_backlog) {
        governor_.note_backlog(now);
        last_full_ = now;
    }

    Plan plan{.rate = governor_.rate(now), .queue = queue_limits(now), .redundancy = redundancy(now)};
    const Reading& reading = meter_.reading();
    if (sending.is_stream && shapes_ && !reading.is_fast && now < last_full_ + fullness_lifetime) {
        plan.stream_allowance = static_cast<std::size_t>(std::clamp(reading.rate * in_seconds(5ms), 4e3, 1e6));
    }
    if (sending.may_report && is_report_due(now)) {
        plan.report = Report{settings_.repair, settings_.shaping, stamp_of(now), std::exchange(echo_, std::nullopt)};
        last_report_ = now;
        packets_since_report_ = 0;
        ++reports_sent_;
        ++reports_since_echo_;
    }
    return plan;
}

FlowQueue::Limits Line::queue_limits(Instant now) const {
    const double rate = std::max({governor_.rate(now), meter_.reading().rate, 1.0 * settings_.rate_limit});
    constexpr double least = 256 << 10;  // four reads from the device
    constexpr double most = 4 << 20;
    // TCP gives up a third of its window at a signal, and often gets two. A round trip of queue keeps the line full
    // through that, and delays no flow but the one that fills it.
    const Duration round_trip = meter_.least_round_trip();
    return {.memory = static_cast<std::size_t>(std::clamp(rate * in_seconds(500ms), least, most)),
            .target = governor_.is_testing() ? 1h : std::clamp<Duration>(round_trip, 5ms, 100ms),
            .interval = std::max<Duration>(5 * round_trip, 100ms)};
}

Redundancy Line::redundancy(Instant now) const {
    const Reading& reading = meter_.reading();
    // Loss beside a queue must reach the senders (RFC 9265). While we pace, our own queue tells them.
    const bool is_congested = reading.stands_over(Meter::slight_queue) && governor_.rate(now) == 0;
    const bool is_unheard = reports_since_echo_ > 10 + meter_.least_round_trip() / report_interval;
    const bool is_policed = now < meter_.last_policed() + policer_pause;
    if (!repairs_ || is_unheard || is_congested || is_policed || reading.is_fast) return {};

    const LossRate& seen = meter_.random_loss();
    Redundancy redundancy{.span = block_span()};
    if (seen.fraction() >= least_loss) {
        redundancy.loss = std::min((seen.lost + std::sqrt(seen.lost)) / seen.packets, 0.25);
        redundancy.persistence = std::clamp(1 - seen.gaps / seen.lost, 0.0, 0.9);
    } else if (meter_.packets_judged() < packets_to_prove_clean && last_full_ == Instant{} &&
               meter_.least_round_trip() >= long_round_trip) {
        // One loss before a transfer has filled the line would hold it back for many seconds.
        redundancy.loss = 1 / (static_cast<double>(meter_.packets_judged()) + 20);
        redundancy.only_bulk = true;
    }
    if (now < last_full_ + fullness_lifetime) {
        constexpr double packet_size = 1500;
        redundancy.window = governor_.rate(now) * in_seconds(meter_.least_round_trip()) / packet_size;
    }
    return redundancy;
}

Duration Line::block_span() const {
    return std::clamp<Duration>(meter_.least_round_trip() / 4, 1ms, 10ms);
}

Duration Line::patience() const {
    const std::lock_guard lock{mutex_};
    return 2 * block_span() + 2ms;
}

LineStats Line::stats() const {
    const std::lock_guard lock{mutex_};
    LineStats stats;
    if (const auto round_trip = meter_.round_trip() ? meter_.round_trip() : control_round_trip_) {
        stats.round_trip_ms = 1000 * in_seconds(*round_trip);
    }
    if (loss_in_.packets > 0) stats.loss_in = loss_in_.fraction();
    if (meter_.round_trip()) stats.loss_out = meter_.all_loss().fraction();
    const double paced = governor_.rate(last_report_);
    const double limit = settings_.rate_limit;
    if (const double rate = paced > 0 && (limit == 0 || paced < limit) ? paced : limit; rate > 0) {
        stats.shaper_rate = static_cast<std::uint64_t>(rate);
    }
    return stats;
}

}  // namespace vpn::line
