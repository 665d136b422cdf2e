#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "core/data/traffic.hpp"

namespace vpn {

/// A readers-writer lock in which each reader has a mutex of its own, so that workers share no cache line.
class WorkerLocks {
public:
    /// One worker's place, for as long as it lives.
    class Seat {
    public:
        explicit Seat(WorkerLocks& locks);
        ~Seat();
        Seat(const Seat&) = delete;
        Seat& operator=(const Seat&) = delete;

        [[nodiscard]] std::unique_lock<std::mutex> lock();

        Traffic strays;  ///< drops that were no peer's; under the lock

    private:
        friend WorkerLocks;
        WorkerLocks& locks_;
        std::mutex mutex_;
    };

    /// Keeps all workers out for as long as it lives.
    class Pause {
    public:
        explicit Pause(WorkerLocks& locks);
        ~Pause();
        Pause(const Pause&) = delete;
        Pause& operator=(const Pause&) = delete;

    private:
        WorkerLocks& locks_;
        std::lock_guard<std::mutex> gate_;
    };

    /// Of all workers, past and present.
    [[nodiscard]] Traffic strays();

private:
    std::mutex gate_;
    std::atomic<bool> pausing_{false};
    std::list<Seat*> seats_;
    Traffic past_strays_;
};

}  // namespace vpn
