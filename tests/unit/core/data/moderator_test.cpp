#include "core/data/moderator.hpp"

#include <doctest/doctest.h>

using namespace vpn;

namespace {

enum class Side : std::uint8_t { device, network };

/// A worker on a simulated clock.
struct SimulatedWorker {
    Moderator moderator;
    Instant now{1h};

    struct Outcome {
        int packets = 0;
        int wakes = 0;
        int naps = 0;
        int largest_batch = 0;
        Duration longest_delay{};
    };

    /// Packets come every `interval`, whatever the worker does.
    Outcome stream(Side side, Duration interval, Duration length = 4s, std::size_t size = 1400) {
        Outcome outcome;
        Instant next = now + interval;
        for (const Instant end = now + length; now < end; ++outcome.wakes) {
            now = std::max(now, next);
            outcome.longest_delay = std::max(outcome.longest_delay, now - next);
            int batch = 0;
            for (; next <= now; next += interval, ++batch) {
                side == Side::device ? moderator.read_from_device(size) : moderator.read_from_network(size);
            }
            outcome.packets += batch;
            outcome.largest_batch = std::max(outcome.largest_batch, batch);

            const Moderator::Nap nap = moderator.nap(now);
            if (nap.length == Duration::zero()) continue;
            ++outcome.naps;
            if (side == Side::device && nap.hears_device && next < now + nap.length) {
                moderator.woken_by_device();
            } else {
                now += nap.length;
            }
        }
        return outcome;
    }

    /// Each packet comes `pause` after the worker has passed on the one before.
    Outcome exchange(Duration pause, Duration length = 10s) {
        Outcome outcome;
        for (const Instant end = now + length; now < end; ++outcome.packets) {
            moderator.read_from_network(1400);
            const Duration nap = moderator.nap(now).length;
            outcome.naps += nap > Duration::zero() ? 1 : 0;
            now += std::max(pause, nap);
        }
        return outcome;
    }

    /// Of a download, up to the first nap.
    Moderator::Nap stream_until_nap() {
        while (true) {
            moderator.read_from_network(1400);
            if (const Moderator::Nap nap = moderator.nap(now += 100us); nap.length > Duration::zero()) return nap;
        }
    }
};

}  // namespace

TEST_CASE_FIXTURE(SimulatedWorker, "a stream from either side is read in batches, and none of it waits long") {
    for (const Side side : {Side::device, Side::network}) {
        const Outcome outcome = stream(side, 110us);
        CHECK(outcome.wakes * 7 < outcome.packets);
        CHECK(outcome.longest_delay <= Moderator::longest_nap);
    }
}

TEST_CASE_FIXTURE(SimulatedWorker, "a sparse flow is never delayed, even just after a stream") {
    for (const Duration interval : {1'000us, 5'000us, 20'000us}) {
        CAPTURE(interval.count());
        CHECK(stream(Side::network, interval).naps == 0);
    }
    REQUIRE(stream(Side::network, 110us, 100ms).naps > 0);
    CHECK(stream(Side::network, 20ms).naps == 0);
}

TEST_CASE_FIXTURE(SimulatedWorker, "requests and replies keep their pace, though they wake as often as a stream") {
    for (const Duration pause : {20us, 100us, 400us}) {
        CAPTURE(pause.count());
        const Outcome outcome = exchange(pause);
        CHECK(outcome.packets > 0.99 * (10s / pause));
        CHECK(outcome.naps * 200 < outcome.packets);
    }
}

TEST_CASE_FIXTURE(SimulatedWorker, "a stream is moderated again within seconds of requests and replies") {
    exchange(100us);
    stream(Side::network, 110us, 2s);
    const Outcome outcome = stream(Side::network, 110us);
    CHECK(outcome.wakes * 7 < outcome.packets);
}

TEST_CASE_FIXTURE(SimulatedWorker, "a nap gathers only a small burst for the peer, and more from the network") {
    const Outcome outward = stream(Side::device, 50us);
    CHECK(outward.naps > 0);
    CHECK(outward.largest_batch * std::size_t{1400} <= Moderator::outward_burst);

    CHECK(stream(Side::device, 20us, 4s).largest_batch < 30);  // while the last spell ends
    CHECK(stream(Side::device, 20us).naps == 0);
    CHECK(stream(Side::network, 20us).naps > 0);
    stream(Side::network, 60us, 1s, 60'000);
    CHECK(stream(Side::network, 60us, 1s, 60'000).naps == 0);
}

TEST_CASE_FIXTURE(SimulatedWorker, "the device ends a nap, unless it does so all the time") {
    CHECK(stream_until_nap().hears_device);
    const auto nap_after = [&](Duration elapsed) {
        for (Duration passed{}; passed < elapsed; passed += 100us) moderator.read_from_network(1400);
        return moderator.nap(now += elapsed);
    };
    for (int turn = 1; turn <= 200; ++turn) {
        if (turn % 10 == 0) moderator.woken_by_device();
        REQUIRE(nap_after(1ms).hears_device);
    }
    for (int turn = 1; turn <= 30; ++turn) {
        moderator.woken_by_device();
        nap_after(100us);
    }
    const Moderator::Nap nap = nap_after(100us);
    CHECK(nap.length > Duration::zero());
    CHECK_FALSE(nap.hears_device);
}

TEST_CASE_FIXTURE(SimulatedWorker, "a worker that found nothing waits instead of napping again") {
    CHECK(moderator.nap(now += stream_until_nap().length).length == Duration::zero());
}
