#pragma once

#include <array>
#include <optional>

#include "core/base/time.hpp"
#include "core/line/messages.hpp"

namespace vpn::line {

/// About what the outer headers and the link's framing add to each tunnel packet. Rates include it.
inline constexpr std::size_t outer_overhead = 48;

/// The loss among the latest few thousand packets, or the latest 20 s of traffic if that is less.
struct LossRate {
    double packets = 0;
    double lost = 0;  ///< a packet that was only late takes its loss back
    double gaps = 0;
    Instant updated{};

    void add(const Tally& step, Instant now, double memory = 8192);
    [[nodiscard]] double fraction() const { return packets > 0 ? std::clamp(lost / packets, 0.0, 1.0) : 0; }
};

/// The least of the values of the last 10 to 20 s: long enough to see an empty queue, too short for clocks to drift.
class RecentMinimum {
public:
    void add(Duration value, Instant now);
    [[nodiscard]] Duration get() const { return std::min(current_, previous_); }

private:
    Duration current_{};
    Duration previous_{};
    Instant turns_at_{};
};

/// What the way out looks like, by the latest echoes.
struct Reading {
    Instant sent{};        ///< when the report left whose echo is the latest
    Duration queue{};      ///< how long that one waited on the way
    Duration standing{};   ///< the least wait of the last few: a queue that no burst explains
    Duration noise{};      ///< a wait that jitter alone may cause
    double rate = 0;       ///< bytes a second that got through meanwhile, or were lost at random
    bool is_fast = false;  ///< so many packets that processors, not the line, set the pace

    [[nodiscard]] bool stands_over(Duration wait) const { return standing > wait + noise; }
};

/// Measures the way out from the echoes of our reports, which travel in the same queues as the traffic.
/// The clocks are unrelated, so the quickest recent passage counts as an empty line, and all beyond it as queue.
/// Loss is put down to chance only while there is no queue. Leaving the other stretches out whole, their good
/// packets too, keeps that estimate unbiased.
class Meter {
public:
    /// More than this, and the noise, is a queue.
    static constexpr Duration slight_queue = 3ms;

    /// `answered` stamps the report that brought the echo. False if the echo is old or impossible.
    bool add(const Echo& echo, Stamp answered, Instant now);
    /// This host could not send some packets, which the peer will count as lost.
    void note_shed(Instant now) { last_shed_ = now; }

    [[nodiscard]] const Reading& reading() const { return reading_; }
    [[nodiscard]] std::optional<Duration> round_trip() const { return round_trip_; }
    /// With empty queues; zero until it is known.
    [[nodiscard]] Duration least_round_trip() const { return least_round_trip_.get(); }
    [[nodiscard]] const LossRate& all_loss() const { return all_loss_; }
    [[nodiscard]] const LossRate& random_loss() const { return random_loss_; }
    /// How many packets have ever had the chance to show random loss.
    [[nodiscard]] std::uint64_t packets_judged() const { return packets_judged_; }
    /// When heavy loss without a queue last came twice in a moment.
    [[nodiscard]] Instant last_policed() const { return last_policed_; }

private:
    struct Sample {
        Instant sent{};
        Duration passage{};  ///< its one-way delay, plus an unknown constant
        Echo echo;
    };

    void read_queue();
    void count_loss(Instant now);

    std::array<Sample, 5> samples_;  ///< the latest first
    std::size_t sample_count_ = 0;
    RecentMinimum least_passage_;
    RecentMinimum least_round_trip_;
    std::optional<Duration> round_trip_;
    Duration jitter_{};
    Reading reading_;

    std::uint32_t settled_ = 0;  ///< how many of the missing packets have been counted as lost
    LossRate all_loss_;
    LossRate random_loss_;
    LossRate latest_loss_;
    std::uint64_t packets_judged_ = 0;
    Instant last_shed_{};
    Instant last_heavy_loss_{};
    Instant last_policed_{};
};

inline Stamp stamp_of(Instant time) {
    return static_cast<Stamp>(time.time_since_epoch().count());
}
/// Negative if `to` is the earlier.
inline Duration between(Stamp from, Stamp to) {
    return Duration{static_cast<std::int32_t>(to - from)};
}

}  // namespace vpn::line
