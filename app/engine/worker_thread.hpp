#pragma once

#include <exception>
#include <functional>
#include <memory>

namespace asio {
class io_context;
}

namespace vpn::app {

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
