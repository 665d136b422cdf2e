#include "core/data/keys/sealing_key.hpp"

namespace vpn {

SealingKey::SealingKey(const KeyPolicy& policy, crypto::KeySlot slot)
    : policy_{policy}, next_counter_{policy.first_counter}, time_{policy.start_time} {
    if (policy.has_epochs()) {
        stage_ = secret_.emplace(slot).make_stage(policy.suite, crypto::Direction::seal);
    } else {
        stage_ = crypto::make_stage(policy.suite, slot, crypto::Direction::seal);
    }
}

bool SealingKey::seal(std::span<crypto::Parcel> parcels) {
    std::uint64_t usage = 0;
    std::uint64_t bytes = 0;
    for (const crypto::Parcel& parcel : parcels) {
        usage += usage_of(parcel);
        bytes += parcel.body.size();
    }
    if (!make_room(parcels.size(), usage)) return false;
    usage_ += usage;
    mileage_.add(bytes, parcels.size());
    for (crypto::Parcel& parcel : parcels) parcel.id = id_for(next_counter_++);
    stage_->seal(parcels);
    return true;
}

bool SealingKey::make_room(std::uint64_t packets, std::uint64_t usage) {
    const std::uint64_t last_counter = next_counter_ + packets - 1;
    if (secret_) {
        if (last_counter <= last_epoch_counter && usage_ + usage <= policy_.worn_usage()) return true;
        if (secret_->epoch() >= policy_.last_epoch) return false;
        reach_epoch(secret_->epoch() + 1);
        return true;
    }
    if (last_counter <= UINT32_MAX) return usage_ + usage < policy_.max_usage;
    return renumber();
}

bool SealingKey::renumber() {
    if (!policy_.is_static || time_ == UINT32_MAX) return false;
    ++time_;
    next_counter_ = 1;
    return true;
}

std::uint64_t SealingKey::id_for(std::uint64_t counter) const {
    if (secret_) return std::uint64_t{secret_->epoch()} << epoch_counter_bits | counter;
    return policy_.suite.id_format == crypto::IdFormat::timed ? counter << 32 | time_ : counter;
}

void SealingKey::reach_epoch(std::uint32_t epoch) {
    epoch = std::min(epoch, policy_.last_epoch);
    if (!secret_ || epoch <= secret_->epoch()) return;
    secret_->advance_to(epoch);
    stage_ = secret_->make_stage(policy_.suite, crypto::Direction::seal);
    next_counter_ = 1;
    usage_ = 0;
}

bool SealingKey::worn() const {
    if (secret_) return secret_->epoch() >= policy_.worn_epoch;
    return next_counter_ > policy_.worn_counter || usage_ >= policy_.worn_usage();
}

}  // namespace vpn
