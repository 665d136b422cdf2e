#pragma once

#include <functional>
#include <list>
#include <map>
#include <random>
#include <set>

#include "tests/unit/support/data_plane.hpp"

/// Two real data planes on a line with a rate and a queue, and models of the programs that use it.
namespace vpn::test {

struct LineSpec {
    double mbit = 10;
    Duration round_trip = 60ms;
    Duration queue = 30ms;
    double loss = 0;
    double burst = 1;  ///< packets lost in a row, on average
    Duration jitter{};
    double reordering = 0;  ///< the share of packets that are 3 ms late
    bool policed = false;   ///< `queue` is a burst that passes at once
};

class SlowLine {
public:
    /// One way through the line.
    struct Lane {
        Instant free_at{};
        Instant last_arrival{};
        bool losing = false;
        std::size_t packets = 0;  ///< that were put on it
        std::size_t bytes = 0;
        std::size_t largest = 0;
    };
    /// What a program sent from the near end, and what the far end got.
    struct Flow {
        std::uint32_t sent = 0;
        std::vector<std::uint32_t> arrived;
        std::vector<Duration> delays;  ///< beyond the line's own
        std::function<void(std::uint32_t number, Duration delay)> on_arrival;

        [[nodiscard]] double lost() const { return 1 - static_cast<double>(arrived.size()) / sent; }
        [[nodiscard]] Duration delay_of(double share) const;
    };

    SlowLine(const LineSpec& line, unsigned seed, const LineSettings& near_settings = {},
             const LineSettings& far_settings = {});

    /// A sender that grows and shrinks its window as CUBIC does, through the tunnel or beside it.
    Flow& start_transfer(bool through_tunnel = true);
    /// A packet at each interval, for so long.
    Flow& start_stream(Duration length, Duration interval = 20ms, std::size_t size = 200);
    void run_for(Duration time);
    /// Runs, and returns how much of the line's rate a transfer got meanwhile.
    double share_of(const Flow& transfer, Duration time);

    LineSpec spec;
    DataPlanePair ends;
    Lane out;
    Lane back;

private:
    class Cubic;

    void at(Instant time, std::function<void()> event) { events_.emplace(time, std::move(event)); }
    bool chance(double probability) { return std::bernoulli_distribution{probability}(random_); }
    void send(Flow& flow, std::size_t size, bool through_tunnel);
    void arrive(Bytes packet);
    void carry(Lane& lane, std::size_t size, std::function<void()> arrival);
    void pass_on(DataPlane& from, Packets packets);

    Instant now_{1h};
    std::mt19937 random_;
    std::multimap<Instant, std::function<void()>> events_;
    std::list<Flow> flows_;
};

}  // namespace vpn::test
