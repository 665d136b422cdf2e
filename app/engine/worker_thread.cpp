#include "app/engine/worker_thread.hpp"

#include <pthread.h>

#include <asio/detail/concurrency_hint.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <csignal>
#include <future>
#include <thread>

#include "platform/files.hpp"

namespace vpn::app {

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
                idle();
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
