
#include <doctest/doctest.h>
#include <sys/socket.h>

#include <asio/io_context.hpp>
#include <atomic>
#include <optional>
#include <thread>

#include "app/engine/loop.hpp"
#include "platform/clock.hpp"
#include "platform/fd.hpp"

using namespace vpn;
using namespace vpn::app;

namespace {

struct WatchedPair {
    asio::io_context context;
    platform::Fd reader;
    platform::Fd writer;

    WatchedPair() {
        int ends[2];
        REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
        reader = platform::Fd{ends[0]};
        writer = platform::Fd{ends[1]};
    }
    void put(std::size_t count) const { REQUIRE(::write(writer.get(), std::string(count, 'x').data(), count) > 0); }
    [[nodiscard]] bool take_one() const {
        char byte = 0;
        return ::read(reader.get(), &byte, 1) == 1;
    }
    /// Returns how many handlers ran.
    std::size_t run_until_idle() {
        context.restart();
        return context.poll();
    }
};

}  // namespace

// Asio's reactor is edge-triggered. That waiting again checks readiness is how it is built, not what it promises.
TEST_CASE_FIXTURE(WatchedPair, "waiting before the descriptor is empty loses no wake-up, and an empty one is quiet") {
    int taken = 0;
    const Watch watch{context, reader.get(), [&] {
                          taken += take_one() ? 1 : 0;
                          return Watch::Next::wait;
                      }};
    run_until_idle();
    put(100);
    run_until_idle();
    CHECK(taken == 100);
    CHECK(run_until_idle() == 0);
}

TEST_CASE_FIXTURE(WatchedPair, "a source that always has more starves neither another nor a timer") {
    bool rang = false;
    bool heard = false;
    const Watch greedy{context, writer.get(), [] { return Watch::Next::again; }};
    const Watch modest{context, reader.get(), [&] {
                           heard |= take_one();
                           return Watch::Next::wait;
                       }};
    Timer timer{context, [&] {
                    rang = true;
                    put(1);
                }};
    timer.set_after(1ms);
    const Instant deadline = platform::now() + 20s;
    while (!heard && platform::now() < deadline) context.run_one();
    CHECK(rang);
    CHECK(heard);
}

TEST_CASE_FIXTURE(WatchedPair, "a paused watch gets no turn until it is resumed, and then just one") {
    int turns = 0;
    Watch watch{context, reader.get(), [&] {
                    ++turns;
                    return Watch::Next::pause;
                }};
    put(1);
    run_until_idle();
    CHECK(turns == 1);
    watch.resume();
    watch.resume();
    run_until_idle();
    CHECK(turns == 2);
}

TEST_CASE_FIXTURE(WatchedPair, "a destroyed watch calls nothing that was queued, and leaves the descriptor open") {
    int calls = 0;
    std::optional<Watch> watch;
    watch.emplace(context, reader.get(), [&] {
        ++calls;
        watch->when_writable([&] { ++calls; });
        watch.reset();
        return Watch::Next::again;
    });
    put(1);
    run_until_idle();
    CHECK(calls == 1);
    CHECK(take_one());
}

TEST_CASE("a timer fires once, at its latest deadline and never before") {
    asio::io_context context;
    std::vector<Instant> rings;
    Timer timer{context, [&] { rings.push_back(platform::now()); }};
    const Instant deadline = platform::now() + 20ms;
    timer.set_after(1h);
    timer.set_after(1ms);
    timer.set(deadline);
    CHECK(timer.deadline() == deadline);
    context.run();
    REQUIRE(rings.size() == 1);
    CHECK(rings[0] >= deadline);
    CHECK(timer.deadline() == never);
}

TEST_CASE("of two timers that are both due, the first to ring can still stop the other") {
    asio::io_context context;
    int rings = 0;
    bool destroy = false;
    SUBCASE("by cancelling it") {}
    SUBCASE("by destroying both") {
        destroy = true;
    }
    std::array<std::optional<Timer>, 2> timers;
    for (auto& timer : timers) {
        timer.emplace(context, [&] {
            ++rings;
            for (auto& each : timers) destroy ? each.reset() : each->cancel();
        });
        timer->set(Instant{});
    }
    context.run();
    CHECK(rings == 1);
}

TEST_CASE("stopping a worker thread does not call its owner, which may be half destroyed by then") {
    std::atomic<int> idle_calls = 0;
    WorkerThread thread{[](const std::exception_ptr&) {}, [&] { ++idle_calls; }};
    thread.post([&] { thread.context().stop(); });
    while (!thread.context().stopped()) std::this_thread::yield();
    thread.stop();
    CHECK(idle_calls == 0);
}
