#pragma once

#include <mutex>

#include "core/line/flow_queue.hpp"
#include "core/line/governor.hpp"
#include "core/line/redundancy.hpp"
#include "core/line/stats.hpp"

namespace vpn::line {

/// How to send for now.
struct Plan {
    std::optional<Report> report;  ///< to go first
    double rate = 0;               ///< to pace at, in bytes a second; zero for none
    /// On a TCP link that is full: the most unsent bytes to leave in its socket, where they could not be reordered.
    std::size_t stream_allowance = 0;
    FlowQueue::Limits queue;
    Redundancy redundancy;
};

/// All that is known of the line to one peer, and what to do about it:
///
///     reports and their echoes -> Meter -> Governor   -> the rate at which the FlowQueue is served
///                                       -> Redundancy -> how many repairs the BlockWriter adds to a block
///
/// Reports ride beside traffic, in either direction, and have no timer: so an idle tunnel is silent.
/// Thread-safe; no other lock is ever taken under its own.
class Line {
public:
    explicit Line(const LineSettings& settings);

    /// Counts packets that have come in. Returns whether a report is due, should they prove to be traffic.
    bool note_arrivals(const Tally& step, Instant now);
    void handle_report(const Report& report, Instant now);
    /// The peer has moved, so the way to it is another.
    void forget_path();
    /// For want of reports, the control channel's measure will do.
    void set_control_round_trip(std::optional<Duration> round_trip);

    struct Sending {
        std::uint64_t packets = 0;  ///< ever sent
        std::uint64_t shed = 0;     ///< ever refused by the link
        bool is_stream = false;
        bool may_report = false;  ///< the peer takes reports, and inner packets are passing
        bool has_backlog = false;
    };
    Plan plan(const Sending& sending, Instant now);

    /// How long received packets may wait for the repair of one before them.
    [[nodiscard]] Duration patience() const;
    [[nodiscard]] LineStats stats() const;

private:
    [[nodiscard]] bool is_report_due(Instant now) const;
    [[nodiscard]] FlowQueue::Limits queue_limits(Instant now) const;
    [[nodiscard]] Duration block_span() const;
    [[nodiscard]] Redundancy redundancy(Instant now) const;

    mutable std::mutex mutex_;
    LineSettings settings_;
    std::optional<Duration> control_round_trip_;

    Tally arrivals_;
    LossRate loss_in_;
    std::optional<Echo> echo_;  ///< that the peer is owed
    Instant last_report_{};
    std::uint64_t packets_since_report_ = 0;
    std::uint64_t reports_sent_ = 0;
    std::int64_t reports_since_echo_ = 0;
    Sending sending_;

    bool repairs_ = false;
    bool shapes_ = false;
    Meter meter_;
    Governor governor_;
    Instant last_full_{};  ///< when a queue last stood, on the line or with us
};

}  // namespace vpn::line
