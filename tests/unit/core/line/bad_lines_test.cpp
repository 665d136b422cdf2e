#include <doctest/doctest.h>

#include <cstdlib>

#include "core/base/text.hpp"
#include "core/line/messages.hpp"
#include "tests/unit/support/simulation/slow_line.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

constexpr LineSettings both_off{Wish::off, Wish::off};
constexpr LineSpec modem{.mbit = 6, .round_trip = 30ms, .queue = 300ms};

void for_seeds(const std::function<void(unsigned seed)>& test) {
    const char* wanted = std::getenv("VPN_LINE_SEEDS");
    for (unsigned seed = 1; seed <= parse_number<unsigned>(wanted != nullptr ? wanted : "").value_or(1); ++seed) {
        CAPTURE(seed);
        test(seed);
    }
}

/// How many packets went on the line for each that a flow sent.
double packets_for_each(const SlowLine& line, const SlowLine::Flow& flow) {
    return static_cast<double>(line.out.packets) / flow.sent;
}

Duration call_delay_beside_load(SlowLine& line) {
    const SlowLine::Flow& call = line.start_stream(1s);
    line.run_for(1500ms);
    return call.delay_of(0.5);
}

}  // namespace

TEST_CASE("both ends learn the round trip and the loss each way") {
    for_seeds([](unsigned seed) {
        SlowLine line{{.loss = 0.05}, seed, both_off, both_off};
        line.start_stream(4s, 2ms);
        line.run_for(5s);
        const LineStats near = line.ends.near_peer->line_stats();
        const LineStats far = line.ends.far_peer->line_stats();
        CHECK(std::abs(near.round_trip_ms.value() - 60) < 2);
        CHECK(std::abs(far.round_trip_ms.value() - 60) < 2);
        CHECK(std::abs(near.loss_out.value() - 0.05) < 0.02);
        CHECK(std::abs(near.loss_out.value() - far.loss_in.value()) < 0.005);
    });
}

TEST_CASE("an idle tunnel is silent, and keeps no timer") {
    SlowLine line{{.loss = 0.05}, 1};
    line.start_stream(1s, 5ms);
    line.run_for(1200ms);
    const std::size_t packets = line.out.packets + line.back.packets;
    line.run_for(1h);
    CHECK(line.out.packets + line.back.packets == packets);
    CHECK(line.ends.near.forwarder.next_timeout() == never);
    CHECK(line.ends.far.forwarder.next_timeout() == never);
}

TEST_CASE("a clean line carries reports and no repairs, even with jitter or reordering") {
    for_seeds([](unsigned seed) {
        for (const LineSpec& spec : {LineSpec{}, LineSpec{.jitter = 15ms}, LineSpec{.reordering = 0.01}}) {
            SlowLine line{spec, seed};
            line.start_stream(3s, 2ms, 1200);
            line.run_for(3s);
            line.out.packets = 0;
            const SlowLine::Flow& stream = line.start_stream(1s, 2ms, 1200);
            line.run_for(2s);
            CHECK(stream.lost() == 0);
            CHECK(packets_for_each(line, stream) <= 1.11);
            CHECK_FALSE(line.ends.near_peer->line_stats().shaper_rate);
        }
    });
}

TEST_CASE("a call loses next to nothing on a lossy line, and never waits for a round trip") {
    for_seeds([](unsigned seed) {
        SlowLine line{{.loss = 0.05}, seed};
        const SlowLine::Flow& call = line.start_stream(30s);
        line.run_for(31s);
        CHECK(call.lost() <= 0.005);
        CHECK(call.delay_of(1) <= 35ms);
        CHECK(std::ranges::adjacent_find(call.arrived, std::greater_equal{}) == call.arrived.end());
        CHECK(line.ends.far_peer->stats().traffic.packets_repaired > 40);
    });
}

TEST_CASE("repair follows the loss as it comes and goes") {
    for_seeds([](unsigned seed) {
        SlowLine line{{}, seed};
        const auto stream_for = [&](Duration time, Duration interval = 4ms) -> const SlowLine::Flow& {
            line.out.packets = 0;
            const SlowLine::Flow& stream = line.start_stream(time, interval);
            line.run_for(time + 100ms);
            return stream;
        };
        stream_for(5s);
        line.spec.loss = 0.05;
        stream_for(2s);
        CHECK(stream_for(3s).lost() < 0.005);
        line.spec.loss = 0;
        stream_for(120s, 200ms);
        CHECK(packets_for_each(line, stream_for(2s)) < 1.21);
    });
}

TEST_CASE("a transfer fills a lossy line that it could not use without repair") {
    for_seeds([](unsigned seed) {
        for (const LineSpec& spec :
             {LineSpec{.mbit = 20, .loss = 0.02}, LineSpec{.mbit = 20, .loss = 0.03, .jitter = 4ms, .reordering = 0.01},
              LineSpec{.mbit = 20, .loss = 0.04, .burst = 2}}) {
            CAPTURE(spec.loss);
            SlowLine plain{spec, seed, both_off};
            SlowLine repaired{spec, seed};
            const double without = plain.share_of(plain.start_transfer(), 5s);
            CHECK(repaired.share_of(repaired.start_transfer(), 5s) > 1.5 * without);
        }
    });
}

TEST_CASE("repairs take little from a line so slow that TCP fills it anyway") {
    for_seeds([](unsigned seed) {
        const LineSpec spec{.mbit = 1.5, .queue = 200ms, .loss = 0.01};
        SlowLine plain{spec, seed, both_off};
        SlowLine line{spec, seed};
        CHECK(line.share_of(line.start_transfer(), 30s) > 0.9 * plain.share_of(plain.start_transfer(), 30s));
    });
}

TEST_CASE("loss that comes with a queue is not repaired") {
    for_seeds([](unsigned seed) {
        SlowLine line{{.mbit = 4, .loss = 0.02}, seed, {.shaping = Wish::off}};
        line.start_stream(5s, 10ms);
        line.run_for(5s);
        REQUIRE(line.ends.far_peer->stats().traffic.packets_repaired > 0);
        const SlowLine::Flow& too_much = line.start_stream(3s, 1800us, 1000);
        line.run_for(1s);
        const std::uint64_t repaired = line.ends.far_peer->stats().traffic.packets_repaired;
        line.run_for(2100ms);
        CHECK(too_much.lost() > 0.1);
        CHECK(line.ends.far_peer->stats().traffic.packets_repaired < repaired + 3);
    });
}

TEST_CASE("repair does not hide a policer for long") {
    for_seeds([](unsigned seed) {
        SlowLine line{{.mbit = 3.0 + seed, .round_trip = 30ms, .queue = 50ms, .policed = true}, seed};
        CHECK(line.share_of(line.start_transfer(), 10s) > 0.8);
    });
}

TEST_CASE("the shaper drains a deep queue, and keeps the rate") {
    for_seeds([](unsigned seed) {
        for (const Duration jitter : {0ms, 5ms}) {
            LineSpec spec = modem;
            spec.jitter = jitter;
            SlowLine line{spec, seed};
            const SlowLine::Flow& transfer = line.start_transfer();
            line.run_for(3s);
            CHECK(line.share_of(transfer, 4s) > 0.9);
            CHECK(call_delay_beside_load(line) < 20ms);
            CHECK(line.ends.near_peer->stats().traffic.dropped(Drop::shaped) > 0);
        }
    });
}

TEST_CASE("the shaper keeps most of a radio link, whose rate wanders and which stalls") {
    for_seeds([](unsigned seed) {
        const auto packets_with = [&](const LineSettings& settings) {
            SlowLine line{{.mbit = 5, .round_trip = 40ms, .queue = 300ms, .jitter = 10ms}, seed, settings};
            const SlowLine::Flow& transfer = line.start_transfer();
            Random weather{seed};
            for (int step = 0; step < 30; ++step) {
                line.spec.mbit =
                    std::clamp(line.spec.mbit * (0.8 + 0.01 * static_cast<double>(weather() % 43)), 3.0, 8.0);
                if (weather() % 10 == 0) line.out.free_at += 120ms;
                line.run_for(400ms);
            }
            return static_cast<double>(transfer.arrived.size());
        };
        CHECK(packets_with({}) / packets_with(both_off) > 0.75);
    });
}

TEST_CASE("either end can switch the shaper off, unless the sender asks for it") {
    const auto delay_with = [](Wish near, Wish far) {
        SlowLine line{modem, 1, {.shaping = near}, {.shaping = far}};
        line.start_transfer();
        line.run_for(3s);
        return call_delay_beside_load(line);
    };
    CHECK(delay_with(Wish::off, Wish::on) > 100ms);
    CHECK(delay_with(Wish::unsaid, Wish::off) > 100ms);
    CHECK(delay_with(Wish::on, Wish::off) < 20ms);
}

TEST_CASE("either end can switch repair off, unless the sender asks for it and the other is able") {
    const auto repairs_with = [](Wish near, Wish far) {
        SlowLine line{{.loss = 0.1}, 1, {.repair = near}, {.repair = far}};
        line.start_stream(3s);
        line.run_for(3s);
        return line.ends.far_peer->stats().traffic.packets_repaired > 0;
    };
    CHECK_FALSE(repairs_with(Wish::off, Wish::on));
    CHECK_FALSE(repairs_with(Wish::unsaid, Wish::off));
    CHECK_FALSE(repairs_with(Wish::on, Wish::unable));
    CHECK(repairs_with(Wish::on, Wish::off));
}

TEST_CASE("the shaper follows a rate that halves and doubles within three seconds") {
    for_seeds([](unsigned seed) {
        SlowLine line{modem, seed};
        const SlowLine::Flow& transfer = line.start_transfer();
        line.run_for(3s + seed * 70ms);
        for (const double factor : {0.5, 2.0}) {
            CAPTURE(factor);
            line.spec.mbit *= factor;
            line.run_for(3s);
            const SlowLine::Flow& call = line.start_stream(1s);
            CHECK(line.share_of(transfer, 1200ms) > 0.8);
            CHECK(call.delay_of(0.5) < 30ms);
        }
    });
}

TEST_CASE("a transfer beside the tunnel and one through it each get a quarter of the line") {
    for_seeds([](unsigned seed) {
        for (const Duration queue : {30ms, 300ms}) {
            CAPTURE(queue.count());
            SlowLine line{{.mbit = 6, .round_trip = 30ms, .queue = queue, .jitter = 1ms}, seed};
            const SlowLine::Flow& ours = line.start_transfer();
            line.run_for(2s + seed * 70ms);
            const SlowLine::Flow& rival = line.start_transfer(false);
            const std::size_t before = ours.arrived.size();
            const double rivals_share = line.share_of(rival, 15s);
            CHECK(rivals_share > 0.25);
            CHECK(rivals_share * static_cast<double>(ours.arrived.size() - before) / rival.arrived.size() > 0.25);
        }
    });
}

TEST_CASE("a call is not held back for a queue that another has built") {
    for_seeds([](unsigned seed) {
        SlowLine line{modem, seed};
        const SlowLine::Flow& video = line.start_stream(10s, 10ms, 1200);
        line.start_transfer(false);
        line.run_for(11s);
        CHECK(line.ends.near_peer->stats().traffic.dropped(Drop::shaped) == 0);
        CHECK(video.delay_of(1) < modem.queue + 150ms);
    });
}

TEST_CASE("shaper N limits the bytes a second, and a call passes a flood") {
    SlowLine line{{}, 1, {.rate_limit = 200'000}};
    line.start_stream(3s, 2ms, 1200);
    const SlowLine::Flow& call = line.start_stream(3s);
    line.run_for(3s);
    CHECK(line.out.bytes > 594'000);
    CHECK(line.out.bytes < 606'000);
    CHECK(call.delay_of(1) < 25ms);
    CHECK(call.lost() < 0.02);  // the last are still on their way
}

TEST_CASE("reports leave even the lowest shaper N to traffic") {
    SlowLine line{{}, 1, {.rate_limit = 100}};
    const SlowLine::Flow& stream = line.start_stream(60s, 50ms, 76);
    line.run_for(60s);
    CHECK(stream.arrived.size() > 45);
}

TEST_CASE("a packet that only just fits the path is not made larger for repair") {
    SlowLine line{{.loss = 0.1}, 1};
    line.ends.near_peer->set_path_mtu(1400);
    line.start_stream(3s);
    line.run_for(3s);
    const auto largest_outer_for = [&](std::size_t size) {
        line.out.largest = 0;
        line.start_stream(100ms, 20ms, size);
        line.run_for(200ms);
        return line.out.largest + ipv4::header_size + udp::header_size;
    };
    const std::size_t fitting = 1000 + 1400 - largest_outer_for(1000);
    CHECK(largest_outer_for(fitting) == 1400);
    CHECK(largest_outer_for(fitting + 1) == 1401 - line::repair_overhead);
    CHECK(largest_outer_for(fitting + line::repair_overhead) == 1400);
}
