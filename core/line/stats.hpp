#pragma once

#include <cstdint>
#include <optional>

namespace vpn {

/// What is known of the line to a peer. Losses are recent fractions of tunnel packets, before any repair.
struct LineStats {
    std::optional<double> round_trip_ms;
    std::optional<double> loss_in;
    std::optional<double> loss_out;
    std::optional<std::uint64_t> shaper_rate;  ///< bytes a second, while sending is paced
};

}  // namespace vpn
