#pragma once

#include <csignal>
#include <optional>

#include "core/base/time.hpp"
#include "platform/fd.hpp"

namespace vpn::app {

struct ReceivedSignal {
    int number = 0;
    bool went_to_whole_group = false;  ///< typed at the terminal, so the command has had it too
};

/// Takes SIGCHLD and the signals that are meant for the command one by one, instead of being interrupted by them.
class SignalQueue {
public:
    SignalQueue();

    /// Nothing if `other_fd` becomes readable or the deadline passes first.
    std::optional<ReceivedSignal> wait(int other_fd = -1, Instant deadline = never);
    /// In a child: lets the signals through again.
    void restore() const;

private:
    sigset_t usual_mask_{};
    platform::Fd signals_;
};

}  // namespace vpn::app
