#include "core/data/moderator.hpp"

#include <algorithm>
#include <utility>

namespace vpn {
namespace {

/// A silence this long also ends a stream.
constexpr Duration measuring_time = 8ms;
/// The rate is then measured again, since naps may be keeping it from rising.
constexpr Duration spell_length = 500ms;
/// Calls and games send no more often.
constexpr Duration sparse_interval = 8ms;
constexpr Duration first_back_off = 16ms;
constexpr Duration longest_back_off = 2s;

}  // namespace

void Moderator::note(std::size_t bytes, std::size_t& cost) {
    constexpr std::size_t bookkeeping_per_read = 800;
    has_read_ = true;
    tally_.bytes += bytes;
    cost += bytes + bookkeeping_per_read;
}

Moderator::Nap Moderator::nap(Instant now) {
    if (!std::exchange(has_read_, false)) return {};
    ++tally_.wakes;
    const bool after_silence = now - std::exchange(last_read_, now) > measuring_time;
    if (after_silence || now < next_try_) {
        nap_ = {};
        tally_ = {now};
    } else if (nap_ == Duration::zero()) {
        judge_awake(now);
    } else {
        judge_spell(now);
    }
    return {nap_, hears_device_};
}

void Moderator::judge_awake(Instant now) {
    const Duration elapsed = now - tally_.since;
    if (elapsed < measuring_time) return;
    const Duration nap = fitting_nap(elapsed);
    // A nap must stand for at least two wake-ups to be worth its delay.
    if (nap * static_cast<Duration::rep>(tally_.wakes) >= 2 * elapsed) nap_ = nap;
    hears_device_ = true;
    awake_ = std::exchange(tally_, {now});
}

void Moderator::judge_spell(Instant now) {
    constexpr double least_share = 0.8;
    constexpr std::size_t wakes_of_grace = 4;  // or the first uneven moment would end the spell
    const Duration elapsed = now - tally_.since;
    if (tally_.naps_cut_short > wakes_of_grace + static_cast<std::size_t>(elapsed / sparse_interval))
        hears_device_ = false;
    const double expected = static_cast<double>(awake_.bytes) * (1.0 * elapsed / (tally_.since - awake_.since));
    const std::size_t credited = tally_.bytes + wakes_of_grace * awake_.bytes / awake_.wakes;
    if (static_cast<double>(credited) < least_share * expected) {
        back_off_ = std::clamp(2 * back_off_, first_back_off, longest_back_off);
        next_try_ = now + back_off_;
    } else if (elapsed >= spell_length) {
        back_off_ = {};
    } else if (nap_ = fitting_nap(elapsed); nap_ != Duration::zero()) {
        return;
    }
    nap_ = {};
    tally_ = {now};
}

Duration Moderator::fitting_nap(Duration elapsed) const {
    const auto time_for = [&](std::size_t burst, std::size_t cost) {
        return elapsed * static_cast<Duration::rep>(burst) / static_cast<Duration::rep>(cost + 1);
    };
    const Duration nap = std::min(
        {longest_nap, time_for(outward_burst, tally_.outward_cost), time_for(inward_burst, tally_.inward_cost)});
    return nap >= shortest_nap ? nap : Duration::zero();
}

}  // namespace vpn
