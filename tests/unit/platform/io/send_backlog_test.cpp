#include "platform/io/udp/send_backlog.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <deque>
#include <vector>

using namespace vpn;
using namespace vpn::platform;

namespace {

constexpr std::size_t packet_cost = 1000;

/// Rates are in packets a millisecond.
struct Flow {
    int offered = 0;
    std::size_t link = 0;
    int shed = 0;
};

struct SimulatedLink {
    std::size_t rate = 0;
    bool gives_receipts = true;
    std::deque<std::optional<std::uint32_t>> queue;  ///< the number of each packet's receipt
    int idle_ms = 0;
    std::size_t longest_wait_ms = 0;
};

/// A socket in front of some links, on a simulated clock. Each flow goes to a peer of its own.
struct SimulatedUplink {
    Instant now{1h};
    std::vector<SimulatedLink> links{1};
    std::size_t stuck = 0;
    int measurements = 0;
    std::uint32_t next_number = 0;
    std::deque<std::uint32_t> receipts;
    SendBacklog backlog{{.held = [this] { return held(); }, .next_receipt = [this] { return next_receipt(); }}};

    std::size_t held() {
        ++measurements;
        std::size_t total = stuck;
        for (const SimulatedLink& link : links) total += link.queue.size() * packet_cost;
        return total;
    }

    std::optional<std::uint32_t> next_receipt() {
        if (receipts.empty()) return std::nullopt;
        const std::uint32_t number = receipts.front();
        receipts.pop_front();
        return number;
    }

    void offer(Flow& flow, std::size_t peer) {
        switch (backlog.judge(peer, packet_cost, now)) {
            case SendBacklog::Verdict::send: links[flow.link].queue.emplace_back(); break;
            case SendBacklog::Verdict::send_for_receipt: links[flow.link].queue.emplace_back(next_number++); break;
            case SendBacklog::Verdict::shed: ++flow.shed; break;
        }
    }

    void drain(SimulatedLink& link) {
        link.longest_wait_ms = std::max(link.longest_wait_ms, link.queue.size() / link.rate);
        link.idle_ms += link.queue.empty() ? 1 : 0;
        for (std::size_t count = 0; count < link.rate && !link.queue.empty(); ++count, link.queue.pop_front()) {
            if (const auto number = link.queue.front(); number && link.gives_receipts) receipts.push_back(*number);
        }
    }

    std::vector<Flow> run_flows(int milliseconds, std::vector<Flow> flows) {
        for (SimulatedLink& link : links) link.longest_wait_ms = 0, link.idle_ms = 0;
        for (int tick = 0; tick < milliseconds; ++tick, now += 1ms) {
            for (std::size_t peer = 0; peer < flows.size(); ++peer) {
                for (int packet = 0; packet < flows[peer].offered; ++packet) offer(flows[peer], peer);
            }
            for (SimulatedLink& link : links) drain(link);
        }
        return flows;
    }

    struct Outcome {
        int shed = 0;
        int idle_ms = 0;
        std::size_t longest_wait_ms = 0;
    };

    /// One peer on one link.
    Outcome run(int milliseconds, int offered, std::size_t link_rate) {
        links[0].rate = link_rate;
        const int shed = run_flows(milliseconds, {{offered}})[0].shed;
        return {shed, links[0].idle_ms, links[0].longest_wait_ms};
    }

    void try_with_and_without_receipts() {
        SUBCASE("with receipts") {}
        SUBCASE("without") {
            links[0].gives_receipts = false;
        }
    }
};

}  // namespace

TEST_CASE_FIXTURE(SimulatedUplink, "a link that keeps up loses nothing, and is seldom asked about") {
    CHECK(run(1000, 100, 100).shed == 0);
    CHECK(measurements < 200);
    CHECK(next_number == 0);
}

TEST_CASE_FIXTURE(SimulatedUplink, "an overloaded link is kept busy with a short queue, slow or fast") {
    try_with_and_without_receipts();
    for (const int rate : {6, 120}) {
        CAPTURE(rate);
        const Outcome outcome = run(2000, rate + rate / 4, static_cast<std::size_t>(rate));
        CHECK(outcome.shed > 0);
        CHECK(outcome.idle_ms == 0);
        CHECK(outcome.longest_wait_ms < 35);
    }
}

TEST_CASE_FIXTURE(SimulatedUplink, "a peer behind a slow link costs the others nothing, and gains no queue by them") {
    for (const int other_rate : {1, 20, 900}) {
        CAPTURE(other_rate);
        links = {{.rate = 1}, {.rate = 1000}};
        const auto flows = run_flows(2000, {{.offered = 3, .link = 0}, {.offered = other_rate, .link = 1}});
        CHECK(flows[0].shed > 0);
        CHECK(flows[1].shed == 0);
        CHECK(links[0].idle_ms == 0);
        CHECK(links[0].longest_wait_ms < 100);
    }
}

TEST_CASE_FIXTURE(SimulatedUplink, "on a link that all share, only those who fill it are shed") {
    links[0].rate = 12;
    run_flows(200, {{8}, {8}});
    const auto flows = run_flows(2000, {{8}, {8}, {1}});
    CHECK(flows[0].shed > 0);
    CHECK(flows[1].shed > 0);
    CHECK(flows[2].shed == 0);
    CHECK(links[0].longest_wait_ms < 35);
}

TEST_CASE_FIXTURE(SimulatedUplink, "packets held for a dead neighbour hold up no peer whose receipts come") {
    stuck = 600'000;
    CHECK(run(3000, 1, 100).shed == 0);
}

TEST_CASE_FIXTURE(SimulatedUplink, "without receipts they hold the others up briefly, and are forgotten") {
    links[0].gives_receipts = false;
    stuck = 600'000;
    const int shed = run(3000, 1, 100).shed;
    CHECK(shed > 0);
    CHECK(shed <= 100);

    stuck = 0;
    now += SendBacklog::stuck_lifetime;
    CHECK(run(2000, 8, 6).longest_wait_ms < 35);
}

TEST_CASE_FIXTURE(SimulatedUplink, "a peer whose receipts were lost, or numbered afresh, is held up only briefly") {
    stuck = 600'000;
    REQUIRE(run(500, 1, 100).shed == 0);
    links[0].gives_receipts = false;
    REQUIRE(run(80, 1, 100).shed > 0);
    SUBCASE("lost") {}
    SUBCASE("numbered afresh") {
        backlog.renumber();
        next_number = 0;
    }
    links[0].gives_receipts = true;
    CHECK(run(200, 1, 100).shed <= 100);
    CHECK(run(1000, 1, 100).shed == 0);
    CHECK(run(2000, 8, 6).longest_wait_ms < 35);
}

TEST_CASE_FIXTURE(SimulatedUplink, "receipts that never come are not remembered without end") {
    stuck = 600'000;
    REQUIRE(backlog.judge({}, stuck, now) == SendBacklog::Verdict::send_for_receipt);
    for (std::uint64_t peer = 1; peer <= SendBacklog::max_receipts_due; ++peer) backlog.judge(peer, stuck, now);
    receipts = {0, 1};
    now += 2 * SendBacklog::window;
    CHECK(backlog.judge({}, packet_cost, now) == SendBacklog::Verdict::shed);
    CHECK(backlog.judge(1, packet_cost, now) != SendBacklog::Verdict::shed);
}

TEST_CASE_FIXTURE(SimulatedUplink, "a large burst that drains slowly is not taken for a dead neighbour") {
    try_with_and_without_receipts();
    run(1, 2000, 6);
    run(400, 8, 6);
    CHECK(run(2000, 8, 6).longest_wait_ms < 35);
}
