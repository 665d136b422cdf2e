#include "platform/io/udp/send_backlog.hpp"

#include <doctest/doctest.h>

#include <algorithm>

using namespace vpn;
using namespace vpn::platform;

namespace {

/// A socket in front of a link, on a simulated clock.
struct SimulatedUplink {
    Instant now{1h};
    std::size_t queued = 0;
    std::size_t stuck = 0;
    int measurements = 0;
    SendBacklog backlog{[this] { return ++measurements, queued + stuck; }};

    struct Outcome {
        int shed = 0;
        int idle_ms = 0;
        std::size_t longest_wait_ms = 0;
    };

    /// Both rates are in 1,000-byte packets a millisecond.
    Outcome run(int milliseconds, int offered, std::size_t link_rate) {
        Outcome outcome;
        for (int tick = 0; tick < milliseconds; ++tick, now += 1ms) {
            for (int packet = 0; packet < offered; ++packet) {
                if (backlog.admits(1000, now)) {
                    queued += 1000;
                } else {
                    ++outcome.shed;
                }
            }
            outcome.longest_wait_ms = std::max(outcome.longest_wait_ms, queued / 1000 / link_rate);
            outcome.idle_ms += queued == 0 ? 1 : 0;
            queued -= std::min(queued, link_rate * 1000);
        }
        return outcome;
    }
};

}  // namespace

TEST_CASE_FIXTURE(SimulatedUplink, "a link that keeps up loses nothing, and is seldom asked about") {
    CHECK(run(1000, 100, 100).shed == 0);
    CHECK(measurements < 200);
}

TEST_CASE_FIXTURE(SimulatedUplink, "an overloaded link is kept busy with a short queue, slow or fast") {
    for (const int rate : {6, 120}) {
        CAPTURE(rate);
        const Outcome outcome = run(2000, rate + rate / 4, static_cast<std::size_t>(rate));
        CHECK(outcome.shed > 0);
        CHECK(outcome.idle_ms == 0);
        CHECK(outcome.longest_wait_ms < 35);
    }
}

TEST_CASE_FIXTURE(SimulatedUplink, "packets held for a dead neighbour hold the others up briefly, and are forgotten") {
    REQUIRE(backlog.admits(600'000, now));
    stuck = 600'000;
    const int shed = run(3000, 1, 100).shed;
    CHECK(shed > 0);
    CHECK(shed <= 100);

    stuck = 0;
    now += SendBacklog::stuck_lifetime;
    CHECK(run(2000, 8, 6).longest_wait_ms < 35);
}

TEST_CASE_FIXTURE(SimulatedUplink, "a large burst that drains slowly is not taken for a dead neighbour") {
    run(1, 2000, 6);
    run(400, 8, 6);
    CHECK(run(2000, 8, 6).longest_wait_ms < 35);
}
