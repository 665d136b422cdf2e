#pragma once

#include <cstdint>

namespace vpn {

/// What one end was told about `loss-repair` or `shaper auto`. The values go on the wire.
enum class Wish : std::uint8_t {
    unsaid,  ///< on, unless the other end has it off
    on,
    off,
    unable,  ///< this build cannot even receive it
};

struct LineSettings {
    Wish repair = Wish::unsaid;
    Wish shaping = Wish::unsaid;
    std::uint32_t rate_limit = 0;  ///< `shaper N`: bytes of tunnel packets a second

    friend bool operator==(const LineSettings&, const LineSettings&) = default;
};

/// Whether we do it to what we send.
constexpr bool is_wanted(Wish ours, Wish theirs) {
    return theirs != Wish::unable && (ours == Wish::on || (ours == Wish::unsaid && theirs != Wish::off));
}

/// Whether this build has the erasure code.
bool repair_available();

}  // namespace vpn
