#include "core/data/replay_window.hpp"

#include <algorithm>

namespace vpn {

ReplayWindow::ReplayWindow(std::uint32_t size) : size_{std::clamp(size, 1U, max_size)} {}

bool ReplayWindow::accept(std::uint64_t id) {
    if (id == 0) return false;
    if (id > highest_) {
        const std::uint64_t current = highest_ / word_bits;
        const std::uint64_t steps = std::min<std::uint64_t>(id / word_bits - current, seen_.size());
        for (std::uint64_t step = 1; step <= steps; ++step) seen_[(current + step) % seen_.size()] = 0;
        highest_ = id;
    } else if (highest_ - id >= size_) {
        return false;
    }
    std::uint64_t& word = seen_[id / word_bits % seen_.size()];
    const std::uint64_t bit = std::uint64_t{1} << id % word_bits;
    const bool fresh = (word & bit) == 0;
    word |= bit;
    return fresh;
}

bool ReplayWindow::accept(std::uint32_t counter, std::uint32_t time) {
    if (counter == 0 || time < time_) return false;
    if (time > time_) {
        *this = ReplayWindow{size_};
        time_ = time;
    }
    return accept(counter);
}

}  // namespace vpn
