#pragma once

#include <atomic>

#include "core/data/peer_options.hpp"
#include "crypto/stages/stage.hpp"

namespace vpn {

/// How a peer's keys are used, and how far.
struct KeyPolicy {
    /// Throws vpn::Error if the options name an unknown cipher or digest, or do not go together.
    explicit KeyPolicy(const PeerOptions& options);

    crypto::Suite suite;
    bool is_static = false;  ///< the key is never replaced, so its ids go on under a later time
    std::uint32_t start_time = 0;
    std::uint32_t replay_window = 0;
    std::uint64_t rekey_bytes = 0;
    std::uint64_t rekey_packets = 0;

    std::uint64_t first_counter = 1;
    std::uint64_t worn_counter = 0xff000000;
    std::uint32_t worn_epoch = 0xf000;
    std::uint32_t last_epoch = 0xffff;
    /// Of packets plus 16-byte blocks under one key, in one direction. Only AES-GCM has such a limit.
    std::uint64_t max_usage = UINT64_MAX;
    std::uint64_t max_forgeries = std::uint64_t{1} << 36;

    [[nodiscard]] bool has_epochs() const { return suite.id_format == crypto::IdFormat::epoch; }
    [[nodiscard]] std::uint64_t worn_usage() const { return max_usage / 8 * 7; }
};

inline std::uint64_t usage_of(const crypto::Parcel& parcel) {
    return 1 + (parcel.payload.size() + 15) / 16;
}

/// What one direction of a key has carried. One thread at a time adds to it, and any may read.
struct KeyMileage {
    std::atomic<std::uint64_t> bytes{0};
    std::atomic<std::uint64_t> packets{0};

    void add(std::uint64_t more_bytes, std::uint64_t more_packets) {
        bytes.store(bytes.load(std::memory_order_relaxed) + more_bytes, std::memory_order_relaxed);
        packets.store(packets.load(std::memory_order_relaxed) + more_packets, std::memory_order_relaxed);
    }
};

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
