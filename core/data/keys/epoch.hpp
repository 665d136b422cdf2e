#pragma once

#include "crypto/stages/stage.hpp"

namespace vpn {

/// A link in the chain of secrets from which the epoch format derives one direction's keys.
class EpochSecret {
public:
    /// The secret of epoch 1.
    explicit EpochSecret(crypto::KeySlot slot);
    EpochSecret(const EpochSecret&) = default;
    EpochSecret& operator=(const EpochSecret&) = default;
    ~EpochSecret();

    [[nodiscard]] std::uint32_t epoch() const { return epoch_; }
    /// Moves on, for good: earlier keys cannot be worked out from later secrets.
    void advance_to(std::uint32_t epoch);
    [[nodiscard]] std::unique_ptr<crypto::Stage> make_stage(const crypto::Suite& suite,
                                                            crypto::Direction direction) const;

private:
    std::array<std::uint8_t, 32> secret_{};
    std::uint32_t epoch_ = 1;
};

inline constexpr int epoch_counter_bits = 48;
inline constexpr std::uint64_t last_epoch_counter = (std::uint64_t{1} << epoch_counter_bits) - 1;

}  // namespace vpn
