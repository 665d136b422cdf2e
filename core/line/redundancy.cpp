#include "core/line/redundancy.hpp"

#include <array>
#include <numeric>

#include "core/line/messages.hpp"

namespace vpn::line {
namespace {

/// The chance of each number of losses in a row of packets, where a packet's fate depends on the one before (Gilbert).
class LossOdds {
public:
    LossOdds(double loss, double persistence)
        : after_loss_{std::max(persistence, loss)}, after_arrival_{loss * (1 - after_loss_) / (1 - loss)} {
        last_lost_[0] = loss;
        last_arrived_[0] = 1 - loss;
    }

    void add_packet() {
        double carried = 0;
        for (std::size_t count = 0; count <= max_repairs; ++count) {
            const double lost = last_lost_[count] * after_loss_ + last_arrived_[count] * after_arrival_;
            last_arrived_[count] += last_lost_[count] - lost;
            last_lost_[count] = std::exchange(carried, lost);
        }
    }
    [[nodiscard]] double of_more_than(std::size_t count) const {
        const auto sum = [&](const Odds& odds) { return std::accumulate(odds.data(), odds.data() + count + 1, 0.0); };
        return 1 - sum(last_lost_) - sum(last_arrived_);
    }

private:
    using Odds = std::array<double, max_repairs + 1>;

    double after_loss_;
    double after_arrival_;
    Odds last_lost_{};
    Odds last_arrived_{};
};

}  // namespace

std::size_t Redundancy::repairs_for(std::size_t packets) const {
    const auto size = static_cast<double>(packets);
    const auto tolerated = [&](std::size_t repairs) {
        // A call bears one loss in a thousand. A transfer, whose blocks are full, bears one in a minute.
        const double always = std::max(1e-3 / size, 5e-5);
        // TCP keeps a window of w packets at one loss in about w squared, and one more repair leaves it this much.
        const double room = window * size / static_cast<double>(packets + repairs + 1);
        return window > 0 ? std::max(always, size / (room * room)) : always;
    };

    LossOdds odds{loss, persistence};
    for (std::size_t packet = 0; packet < packets; ++packet) odds.add_packet();
    const std::size_t most = std::min(packets / 2 + 3, max_repairs);
    std::size_t repairs = 0;
    for (; repairs < most && odds.of_more_than(repairs) > tolerated(repairs); ++repairs) odds.add_packet();
    return repairs;
}

}  // namespace vpn::line
