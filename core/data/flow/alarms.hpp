#pragma once

#include <queue>

#include "core/data/flow/channel.hpp"

namespace vpn {

/// When one worker must look at which peers again. Only the worker that brings a side's deadline forward sets an
/// alarm for it, and an alarm that has been overtaken rings for nothing.
class Alarms {
public:
    /// Under the side's lock.
    void set(const Channel& channel, Channel::Side& side, Instant deadline, Instant now) {
        if (side.alarm <= now) side.alarm = never;
        if (deadline >= side.alarm) return;
        side.alarm = deadline;
        alarms_.emplace(deadline, channel.handle);
    }

    [[nodiscard]] Instant next() const { return alarms_.empty() ? never : alarms_.top().first; }
    PeerHandle take_next() {
        const PeerHandle peer = alarms_.top().second;
        alarms_.pop();
        return peer;
    }

private:
    using Alarm = std::pair<Instant, PeerHandle>;
    std::priority_queue<Alarm, std::vector<Alarm>, std::greater<>> alarms_;
};

}  // namespace vpn
