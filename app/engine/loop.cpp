#include "app/engine/loop.hpp"

#include <pthread.h>

#include <asio/detail/concurrency_hint.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/posix/basic_stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <csignal>
#include <future>
#include <thread>

#include "platform/clock.hpp"
#include "platform/files.hpp"

namespace vpn::app {

struct Timer::State : std::enable_shared_from_this<State> {
    /// Asio's clock stands still during suspend and ours does not, so a long wait is taken in steps.
    static constexpr Duration longest_step = 5s;

    State(asio::io_context& context, std::function<void()> callback) : alarm{context}, on_expiry{std::move(callback)} {}

    void arm() {
        const Instant now = platform::now();
        alarm_at = std::clamp(deadline, now, now + longest_step);
        alarm.expires_after(alarm_at - now);
        // Asio cannot recall a handler that is already queued, hence the generation.
        alarm.async_wait([weak = weak_from_this(), armed = ++generation](std::error_code) {
            const auto self = weak.lock();
            if (self && self->generation == armed) self->ring();
        });
    }

    void ring() {
        if (platform::now() < deadline) return arm();
        alarm_at = deadline = never;
        on_expiry();
    }

    asio::steady_timer alarm;
    std::function<void()> on_expiry;
    Instant deadline = never;
    Instant alarm_at = never;
    std::uint64_t generation = 0;
};

Timer::Timer(asio::io_context& context, std::function<void()> on_expiry)
    : state_{std::make_shared<State>(context, std::move(on_expiry))} {}

void Timer::set(Instant deadline) {
    state_->deadline = deadline;
    if (deadline == never) {
        ++state_->generation;
        state_->alarm_at = never;
        state_->alarm.cancel();
    } else if (deadline < state_->alarm_at) {
        state_->arm();
    }
}

void Timer::set_after(Duration delay) {
    set(platform::now() + delay);
}

Instant Timer::deadline() const {
    return state_->deadline;
}

struct Watch::State : std::enable_shared_from_this<State> {
    using Descriptor = asio::posix::basic_stream_descriptor<asio::io_context::executor_type>;

    State(asio::io_context& context, int fd, std::function<Next()> callback)
        : descriptor{context, fd}, read_turn{std::move(callback)} {}

    void schedule(Next next) {
        switch (next) {
            case Next::wait:
                // An error on the descriptor ends the wait like anything else; the turn's own read will name it.
                descriptor.async_wait(Descriptor::wait_read,
                                      [self = shared_from_this()](std::error_code) { self->take_turn(); });
                break;
            case Next::again:
                asio::post(descriptor.get_executor(), [self = shared_from_this()] { self->take_turn(); });
                break;
            case Next::pause: paused = true; break;
        }
    }

    void take_turn() {
        if (!descriptor.is_open()) return;
        const Next next = read_turn();
        if (descriptor.is_open()) schedule(next);
    }

    Descriptor descriptor;
    std::function<Next()> read_turn;
    bool paused = false;
};

Watch::Watch(asio::io_context& context, int fd, std::function<Next()> read_turn)
    : state_{std::make_shared<State>(context, fd, std::move(read_turn))} {
    state_->schedule(Next::again);
}

Watch::~Watch() {
    state_->descriptor.release();
}

void Watch::resume() {
    if (std::exchange(state_->paused, false)) state_->schedule(Next::again);
}

void Watch::when_writable(std::function<void()> callback) {
    state_->descriptor.async_wait(State::Descriptor::wait_write,
                                  [state = state_, callback = std::move(callback)](std::error_code) {
                                      if (state->descriptor.is_open()) callback();
                                  });
}

struct WorkerThread::Parts {
    // Drops the lock on each descriptor, and keeps the one that makes posting from other threads safe.
    asio::io_context context{ASIO_CONCURRENCY_HINT_UNSAFE_IO};
    asio::executor_work_guard<asio::io_context::executor_type> keep_running{context.get_executor()};
    // Makes Asio open the reactor's descriptors now, rather than at some moment when there may be none to spare.
    asio::steady_timer first_user{context};
    std::thread thread;

    void run(const std::function<void(std::exception_ptr)>& failed, const std::function<void()>& idle) {
        sigset_t all;
        ::sigfillset(&all);
        ::sigdelset(&all, SIGSYS);  // the sandbox's way of naming a forbidden call
        ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
        ::pthread_setname_np(::pthread_self(), "vpn-worker");
        while (!context.stopped()) {
            try {
                context.run_one();
                context.poll();
                if (!context.stopped()) idle();
            } catch (...) {
                failed(std::current_exception());
            }
        }
    }
};

WorkerThread::WorkerThread(std::function<void(std::exception_ptr)> failed, std::function<void()> idle)
    : parts_{std::make_unique<Parts>()} {
    try {
        parts_->thread = std::thread{
            [parts = parts_.get(), failed = std::move(failed), idle = std::move(idle)] { parts->run(failed, idle); }};
    } catch (const std::system_error& error) {
        throw platform::os_error("start a worker thread", error.code().value(),
                                 "raise TasksMax or LimitNPROC, which counts all that this user runs, or give the "
                                 "tunnel a `user` of its own");
    }
}

WorkerThread::~WorkerThread() {
    stop();
}

asio::io_context& WorkerThread::context() {
    return parts_->context;
}

void WorkerThread::post(std::function<void()> job) {
    asio::post(parts_->context, std::move(job));
}

void WorkerThread::call(const std::function<void()>& job) {
    const auto task = std::make_shared<std::packaged_task<void()>>(job);
    std::future<void> done = task->get_future();
    post([task] { (*task)(); });
    done.get();
}

void WorkerThread::stop() {
    parts_->context.stop();
    if (parts_->thread.joinable()) parts_->thread.join();
}

}  // namespace vpn::app
