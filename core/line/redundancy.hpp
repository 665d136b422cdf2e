#pragma once

#include <cstddef>

#include "core/base/time.hpp"

namespace vpn::line {

/// What repairs are up against.
struct Redundancy {
    double loss = 0;         ///< zero for no repair
    double persistence = 0;  ///< the chance that a loss is followed by another, where losses come in bursts
    /// On a full line, the packets in a round trip; otherwise zero. Repairs then take the place of traffic, and
    /// TCP needs no more of them than lets it keep this window.
    double window = 0;
    bool only_bulk = false;  ///< the loss is a precaution, not worth a call's or a keystroke's while
    Duration span{};         ///< how long a block stays open

    /// The fewest that make it rare for a block of this many packets to be beyond repair.
    [[nodiscard]] std::size_t repairs_for(std::size_t packets) const;
};

}  // namespace vpn::line
