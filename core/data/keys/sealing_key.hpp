#pragma once

#include "core/data/keys/epoch.hpp"
#include "core/data/keys/key_policy.hpp"

namespace vpn {

/// The sending half of a data key. It alone hands out packet ids, and never the same one twice.
class SealingKey {
public:
    /// The policy must outlive the key.
    SealingKey(const KeyPolicy& policy, crypto::KeySlot slot);

    /// Numbers and seals the parcels. If the key has not that much left in it, seals none and returns false.
    [[nodiscard]] bool seal(std::span<crypto::Parcel> parcels);
    /// For a static key: counts from one again, under a later time. False for any other key.
    bool renumber();
    /// In the epoch format, catches up with a peer that has moved further.
    void reach_epoch(std::uint32_t epoch);

    /// Whether it is time to negotiate another.
    [[nodiscard]] bool worn() const;
    [[nodiscard]] const KeyMileage& mileage() const { return mileage_; }

private:
    bool make_room(std::uint64_t packets, std::uint64_t usage);
    [[nodiscard]] std::uint64_t id_for(std::uint64_t counter) const;

    const KeyPolicy& policy_;
    std::optional<EpochSecret> secret_;
    std::unique_ptr<crypto::Stage> stage_;
    std::uint64_t next_counter_;
    std::uint32_t time_;
    std::uint64_t usage_ = 0;
    KeyMileage mileage_;
};

}  // namespace vpn
