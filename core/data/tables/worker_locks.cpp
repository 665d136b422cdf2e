#include "core/data/tables/worker_locks.hpp"

namespace vpn {

WorkerLocks::Seat::Seat(WorkerLocks& locks) : locks_{locks} {
    const std::lock_guard gate{locks_.gate_};
    locks_.seats_.push_back(this);
}

WorkerLocks::Seat::~Seat() {
    const std::lock_guard gate{locks_.gate_};
    locks_.seats_.remove(this);
    locks_.past_strays_ += strays;
}

std::unique_lock<std::mutex> WorkerLocks::Seat::lock() {
    // Mutexes are not fair: a busy worker would take its own back each time before the control thread had woken.
    if (locks_.pausing_.load(std::memory_order_relaxed)) const std::lock_guard wait_for_the_change{locks_.gate_};
    return std::unique_lock{mutex_};
}

WorkerLocks::Pause::Pause(WorkerLocks& locks) : locks_{locks}, gate_{locks.gate_} {
    locks_.pausing_ = true;
    for (Seat* seat : locks_.seats_) seat->mutex_.lock();
}

WorkerLocks::Pause::~Pause() {
    locks_.pausing_ = false;
    for (Seat* seat : locks_.seats_) seat->mutex_.unlock();
}

Traffic WorkerLocks::strays() {
    const Pause pause{*this};
    Traffic total = past_strays_;
    for (const Seat* seat : seats_) total += seat->strays;
    return total;
}

}  // namespace vpn
