#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>

#include "core/base/time.hpp"

namespace asio {
class io_context;
}

namespace vpn::app {

/// Calls back once, on the context's thread, when a deadline has passed. Use it from that thread only.
/// After set(), cancel() or destruction an earlier deadline never fires, even if it was already due. The callback
/// may set or destroy the timer. Time spent in suspend counts, and is noticed within a few seconds of resuming.
class Timer {
public:
    Timer(asio::io_context& context, std::function<void()> on_expiry);
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;

    /// Replaces the deadline; `never` cancels. Cheap when the deadline stays or moves later.
    void set(Instant deadline);
    void set_after(Duration delay);
    void cancel() { set(never); }
    /// `never` while it is not running, and so also inside the callback.
    [[nodiscard]] Instant deadline() const;

private:
    struct State;
    std::shared_ptr<State> state_;
};

/// Gives a descriptor turns on a context's thread, and is used from that thread only. It does not own the descriptor,
/// which must outlive it. No callback runs after destruction, and any callback may destroy it.
class Watch {
public:
    /// What a turn of reading left behind.
    enum class Next : std::uint8_t {
        wait,   ///< nothing, as far as it knows; a mistake costs no wake-up, because waiting checks again
        again,  ///< more than its budget: continue after the others have had their turns
        pause,  ///< no more turns until resume()
    };

    /// The first turn comes soon, whether or not there is anything to read.
    Watch(asio::io_context& context, int fd, std::function<Next()> read_turn);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    /// Does nothing unless paused.
    void resume();
    /// Calls back once, when the descriptor can be written or has failed.
    void when_writable(std::function<void()> callback);

private:
    struct State;
    std::shared_ptr<State> state_;
};

/// A thread that runs an io_context of its own, with every signal blocked. Only that thread may use the context's
/// descriptors and timers, until stop() has returned.
class WorkerThread {
public:
    /// Both are called on the thread. A job's exception goes to `failed`, and the thread carries on. `idle` is called
    /// each time it has run all that was ready.
    WorkerThread(std::function<void(std::exception_ptr)> failed, std::function<void()> idle);
    ~WorkerThread();

    asio::io_context& context();
    /// From any thread. Jobs run in the order given.
    void post(std::function<void()> job);
    /// From another thread: waits for the job, and throws what it throws.
    void call(const std::function<void()>& job);
    /// Ends the thread. Jobs that have not begun never will.
    void stop();

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace vpn::app
