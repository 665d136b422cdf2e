#pragma once

#include <functional>
#include <mutex>

#include "core/base/time.hpp"

namespace vpn::platform {

/// Bounds in time what waits between a socket and the wire. No size of send buffer can: one that feeds a fast link, or
/// has room for packets held up by a dead neighbour, is seconds of delay on a slow link. So once more is waiting than
/// was sent lately, which means that the oldest of it is stale, new bulk is shed, and its senders slow down.
/// Any thread may call it.
class SendBacklog {
public:
    /// "Lately" is between one and two of these.
    static constexpr Duration window = 8ms;
    /// This much may always wait.
    static constexpr std::size_t slack = 48 << 10;
    /// A backlog that does not shrink for so long is not a queue but packets for a dead neighbour, and is discounted.
    static constexpr Duration stuck_after = 100ms;
    static constexpr Duration stuck_lifetime = 10s;

    /// `measure` gives the bytes that the kernel holds against the socket. It is asked only when the answer matters.
    explicit SendBacklog(std::function<std::size_t()> measure) : measure_{std::move(measure)} {}

    /// Whether to send what the kernel will hold about `cost` bytes for.
    bool admits(std::size_t cost, Instant now);

private:
    void advance(Instant now);
    bool is_stuck(Instant now);

    std::function<std::size_t()> measure_;
    std::mutex mutex_;
    std::size_t at_most_waiting_ = 0;
    Instant window_end_{};
    std::size_t sent_in_window_ = 0;
    std::size_t sent_in_last_window_ = 0;
    Instant shrank_at_ = never;  ///< while shedding: when the backlog was last seen to move, and its size then
    std::size_t shrank_to_ = 0;
    std::size_t stuck_ = 0;
    Instant stuck_until_{};
};

}  // namespace vpn::platform
