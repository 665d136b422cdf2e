#pragma once

#include "core/line/meter.hpp"

namespace vpn::line {

/// Finds the rate for `shaper auto`. It leaves a line alone until a queue stands on it:
///
///     open -> draining -> cruising -> draining -> cruising ...
///
/// What gets through while a queue stands is the line's rate. Draining sends less than that until the queue has
/// moved from the line to us. Cruising starts just under it and, while packets wait, rises ever faster until a queue
/// stands again; that is how a line that has become faster is found.
///
/// A drain is also a test. If the queue is ours, it shrinks by what we hold back. If it does not, others share the
/// line, and would take all that we gave up. The line is then left open, for longer each time, so that the flows in
/// the tunnel compete as they would without one.
class Governor {
public:
    /// `tolerated` is the queue that an open line may have.
    void add(const Reading& reading, Duration tolerated, Instant now);
    /// Packets are waiting for their turn.
    void note_backlog(Instant now) { last_backlog_ = now; }

    /// Bytes a second, or zero while the line is open.
    [[nodiscard]] double rate(Instant now) const;
    /// Whether the queue may yet turn out to be another's, so that our senders should not be slowed for it.
    [[nodiscard]] bool is_testing() const { return state_ == State::draining; }

private:
    enum class State : std::uint8_t { open, draining, cruising };

    [[nodiscard]] bool may_try(const Reading& reading, Instant now) const;
    void drain(const Reading& reading, double cut, Instant now);
    void watch_drain(const Reading& reading, Instant now);
    void cruise(const Reading& reading, Instant now);
    void give_way(Instant now);

    State state_ = State::open;
    Instant since_{};
    double capacity_ = 0;
    Instant last_backlog_{};
    Instant last_reading_{};

    Duration pause_{};
    int tries_left_ = 0;

    // Of this drain.
    double cut_ = 0;
    std::optional<Reading> first_;
    Instant drained_at_ = never;

    Duration climbed_{};  ///< in this cruise
};

}  // namespace vpn::line
