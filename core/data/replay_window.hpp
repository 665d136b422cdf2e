#pragma once

#include <array>
#include <cstdint>

namespace vpn {

/// Accepts each packet id once. Ask only after the packet has authenticated: otherwise one forged packet with a
/// huge id would make every genuine packet after it look too old.
class ReplayWindow {
public:
    static constexpr std::uint32_t max_size = 4032;

    /// Ids that are `size` or more below the highest are refused.
    explicit ReplayWindow(std::uint32_t size = max_size);

    /// Records the id. False if it is zero, too old or seen before.
    [[nodiscard]] bool accept(std::uint64_t id);
    /// For the 8-byte id of static keys and wrapped control packets: a later time starts a new window, and an
    /// earlier one is refused.
    [[nodiscard]] bool accept(std::uint32_t counter, std::uint32_t time);

    [[nodiscard]] std::uint64_t highest() const { return highest_; }
    [[nodiscard]] std::uint32_t time() const { return time_; }

private:
    static constexpr std::uint64_t word_bits = 64;
    /// A ring with one spare word, so that moving on clears whole words (RFC 6479).
    std::array<std::uint64_t, max_size / word_bits + 1> seen_{};
    std::uint64_t highest_ = 0;
    std::uint32_t time_ = 0;
    std::uint32_t size_;
};

}  // namespace vpn
