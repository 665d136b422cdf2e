// A long, slow line for the benchmarks, since not every kernel has netem. It makes the TAP devices `near` and `far`,
// which may then be moved to other namespaces, and carries frames between them one at a time.
//
//     slow_line MBIT ROUND_TRIP_MS QUEUE_MS LOSS_PERCENT
//
// SIGUSR1 halves its rate, and SIGUSR2 restores it.

#include <poll.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <deque>
#include <random>
#include <tuple>

#include "core/base/bytes.hpp"
#include "platform/clock.hpp"
#include "platform/io/tun.hpp"

using namespace vpn;

namespace {

using Nanoseconds = std::chrono::nanoseconds;

struct Line {
    long mbit = 0;
    Nanoseconds one_way{};
    Nanoseconds queue{};
    double loss = 0;
};

volatile std::sig_atomic_t slowdown = 1;

class Lane {
public:
    Lane(const Line& line, int entrance, int exit) : line_{line}, entrance_{entrance}, exit_{exit} {}

    /// Returns how long it has nothing to deliver.
    Nanoseconds advance(Nanoseconds now) {
        std::array<std::uint8_t, 2048> frame{};
        for (ssize_t size = 0; (size = ::read(entrance_, frame.data(), frame.size())) > 0;) {
            if (wire_free_ > now + line_.queue) continue;
            wire_free_ = std::max(wire_free_, now) + Nanoseconds{size * 8000 * slowdown / line_.mbit};
            if (std::bernoulli_distribution{line_.loss}(random_)) continue;
            travelling_.emplace_back(wire_free_ + line_.one_way, Buffer(frame.begin(), frame.begin() + size));
        }
        for (; !travelling_.empty(); travelling_.pop_front()) {
            const auto& [arrival, bytes] = travelling_.front();
            if (arrival > now) return arrival - now;
            std::ignore = ::write(exit_, bytes.data(), bytes.size());  // a device that is down loses it
        }
        return 1s;
    }

private:
    Line line_;
    int entrance_;
    int exit_;
    std::mt19937 random_{std::random_device{}()};
    Nanoseconds wire_free_{};
    std::deque<std::pair<Nanoseconds, Buffer>> travelling_;
};

[[noreturn]] void carry(const Line& line) {
    const platform::Tun near = platform::open_tun({.name = "near", .tap = true});
    const platform::Tun far = platform::open_tun({.name = "far", .tap = true});
    std::array ends{pollfd{near.queues[0].get(), POLLIN, 0}, pollfd{far.queues[0].get(), POLLIN, 0}};
    Lane out{line, ends[0].fd, ends[1].fd};
    Lane back{line, ends[1].fd, ends[0].fd};
    ::prctl(PR_SET_TIMERSLACK, 1UL);  // or frames would arrive in clumps
    std::signal(SIGUSR1, [](int) { slowdown = 2; });
    std::signal(SIGUSR2, [](int) { slowdown = 1; });
    std::puts("ready");
    std::fflush(stdout);
    while (true) {
        const Nanoseconds now = platform::now().time_since_epoch();
        const timespec pause{.tv_nsec = std::min({out.advance(now), back.advance(now), Nanoseconds{500ms}}).count()};
        ::ppoll(ends.data(), ends.size(), &pause, nullptr);
    }
}

}  // namespace

int main(int count, char** words) {
    try {
        if (count != 5 || std::stol(words[1]) < 1)
            throw std::invalid_argument{"give MBIT ROUND_TRIP_MS QUEUE_MS LOSS_PERCENT"};
        carry({std::stol(words[1]), std::stol(words[2]) * 500us, std::stol(words[3]) * 1ms, std::stod(words[4]) / 100});
    } catch (const std::exception& error) {
        std::fprintf(stderr, "slow_line: %s\n", error.what());
        return 1;
    }
}
