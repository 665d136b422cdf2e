#pragma once

#include <cstddef>

#include "core/base/time.hpp"

namespace vpn {

/// Tells a worker when to nap instead of waking for each packet, as a network card moderates its interrupts. On a real
/// line packets come one at a time, and the wake-ups cost more than the packets do; a nap lets a batch form.
///
/// A stream and a quick exchange of requests and replies wake a worker equally often. What tells them apart is that a
/// stream keeps coming during a nap. So the rate is first measured awake, a spell of naps follows, and the spell ends
/// as soon as traffic falls behind that rate. Each such failure doubles the time until the next try.
///
/// The device is moderated only if it streams too. On a laptop it speaks mostly in answer to what we write, so a
/// keystroke or a call beside a download ends the nap and leaves at once.
class Moderator {
public:
    static constexpr Duration longest_nap = 1250us;
    /// Traffic too fast for a nap this long comes in batches already.
    static constexpr Duration shortest_nap = 500us;
    /// The most that one nap may gather, with the kernel's bookkeeping. What we read from the device goes on as a burst
    /// to a peer whose socket may hold only 90 packets. What we read from the network waits in a large one of our own.
    static constexpr std::size_t outward_burst = 24 << 10;
    static constexpr std::size_t inward_burst = 320 << 10;

    struct Nap {
        Duration length{};  ///< zero for none: wait for the next packet
        bool hears_device = false;
    };

    void read_from_device(std::size_t bytes) { note(bytes, tally_.outward_cost); }
    void read_from_network(std::size_t bytes) { note(bytes, tally_.inward_cost); }
    void woken_by_device() { ++tally_.naps_cut_short; }
    /// Call it when there is nothing left to read.
    Nap nap(Instant now);

private:
    /// What has been read since some time.
    struct Tally {
        Instant since{};
        std::size_t wakes = 0;
        std::size_t naps_cut_short = 0;
        std::size_t bytes = 0;
        std::size_t outward_cost = 0;
        std::size_t inward_cost = 0;
    };

    void note(std::size_t bytes, std::size_t& cost);
    void judge_awake(Instant now);
    void judge_spell(Instant now);
    [[nodiscard]] Duration fitting_nap(Duration elapsed) const;

    Tally tally_;
    bool has_read_ = false;
    Instant last_read_{};
    Instant next_try_{};
    Duration back_off_{};

    // Of the spell, if there is one.
    Duration nap_{};
    bool hears_device_ = false;
    Tally awake_;  ///< the measurement that began it
};

}  // namespace vpn
