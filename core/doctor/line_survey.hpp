#pragma once

#include <optional>
#include <vector>

#include "core/base/time.hpp"

namespace vpn::doctor {

/// What the default mssfix allows.
inline constexpr std::size_t usual_path_mtu = 1492;

struct LineMeasure {
    double loss = 1;
    Duration round_trip{};    ///< the shortest, which a busy machine does not lengthen
    std::size_t tried = 0;    ///< the largest size; 0 if sizes could not be told apart
    std::size_t largest = 0;  ///< that was answered
};

/// Measures a line with probes whose answers can only be counted:
///   a hundred small ones, for loss and delay -> a few of the largest size
///   -> if those are lost, a few of each other size, of which the smaller ones must be those answered
/// It counts time in ticks, so that a stall of this process is not taken for silence.
class LineSurvey {
public:
    static constexpr Duration tick_length = 10ms;
    static constexpr std::size_t small_size = 100;

    explicit LineSurvey(std::size_t largest);

    /// The size of the IP packet to send now, if any.
    std::optional<std::size_t> tick(Instant now);
    void handle_answer(Instant now);
    [[nodiscard]] bool is_done() const { return is_done_; }
    /// Nothing until the small probes are over.
    [[nodiscard]] const std::optional<LineMeasure>& measure() const { return measure_; }

private:
    std::vector<std::size_t> sizes_;  ///< largest first, so that ICMP has narrowed the route before the others go
    std::vector<Instant> sent_;
    std::size_t answers_ = 0;
    int ticks_waited_ = 0;
    int ticks_paused_ = 0;
    Duration round_trip_ = Duration::max();
    std::optional<LineMeasure> measure_;
    bool is_done_ = false;
};

}  // namespace vpn::doctor
