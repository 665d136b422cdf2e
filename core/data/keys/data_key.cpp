#include "core/data/keys/data_key.hpp"

namespace vpn {
namespace {

std::uint32_t claimed_epoch(const crypto::Parcel& parcel) {
    return parcel.body.size() < 2 ? 0 : load16(parcel.body.data());
}

}  // namespace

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

OpeningKey::OpeningKey(const KeyPolicy& policy, crypto::KeySlot slot) : policy_{policy} {
    if (policy.has_epochs()) {
        current_ = derive(secret_.emplace(slot).epoch());
    } else {
        current_ = std::make_unique<Generation>(Generation{
            0, crypto::make_stage(policy.suite, slot, crypto::Direction::open), ReplayWindow{policy.replay_window}});
    }
}

std::unique_ptr<OpeningKey::Generation> OpeningKey::derive(std::uint32_t epoch) const {
    EpochSecret secret = secret_.value();
    secret.advance_to(epoch);
    return std::make_unique<Generation>(Generation{epoch, secret.make_stage(policy_.suite, crypto::Direction::open),
                                                   ReplayWindow{policy_.replay_window}});
}

void OpeningKey::open(std::span<crypto::Parcel> parcels, std::span<Verdict> verdicts) {
    if (!secret_) {
        open_with(current_.get(), parcels, verdicts);
        return;
    }
    while (!parcels.empty()) {
        const std::uint32_t epoch = claimed_epoch(parcels.front());
        std::size_t count = 1;
        while (count < parcels.size() && claimed_epoch(parcels[count]) == epoch) ++count;
        if (open_with(generation_of(epoch), parcels.first(count), verdicts) && epoch > current_->epoch) move_to(epoch);
        parcels = parcels.subspan(count);
        verdicts = verdicts.subspan(count);
    }
}

OpeningKey::Generation* OpeningKey::generation_of(std::uint32_t epoch) {
    if (epoch == current_->epoch) return current_.get();
    if (previous_ && epoch == previous_->epoch) return previous_.get();
    if (epoch < current_->epoch || epoch - current_->epoch > epochs_ahead) return nullptr;
    std::unique_ptr<Generation>& slot = ahead_[epoch % epochs_ahead];
    if (!slot || slot->epoch != epoch) slot = derive(epoch);
    return slot.get();
}

void OpeningKey::move_to(std::uint32_t epoch) {
    previous_ = std::exchange(current_, std::move(ahead_[epoch % epochs_ahead]));
    secret_.value().advance_to(epoch);
    for (std::unique_ptr<Generation>& slot : ahead_) {
        if (slot && slot->epoch < epoch) slot.reset();
    }
}

bool OpeningKey::open_with(Generation* generation, std::span<crypto::Parcel> parcels, std::span<Verdict> verdicts) {
    // A static key cannot be replaced, so giving it up would let any stranger end the tunnel.
    if (generation == nullptr || (forgeries_ >= policy_.max_forgeries && !policy_.is_static)) {
        std::fill_n(verdicts.begin(), parcels.size(), Verdict::no_key);
        return false;
    }
    generation->stage->open(parcels);
    std::uint64_t bytes = 0;
    std::uint64_t accepted = 0;
    for (std::size_t index = 0; index < parcels.size(); ++index) {
        const crypto::Parcel& parcel = parcels[index];
        const std::uint64_t highest_before = generation->window.highest();
        const Verdict verdict = parcel.authentic ? check_replay(*generation, parcel.id) : Verdict::forged;
        verdicts[index] = verdict;
        if (verdict == Verdict::forged) {
            ++forgeries_;
        } else if (verdict != Verdict::replayed) {
            generation->usage += usage_of(parcel);
            bytes += parcel.body.size();
            ++accepted;
            if (verdict == Verdict::newest) count(highest_before, generation->window.highest());
        }
    }
    mileage_.add(bytes, accepted);
    tally_.received += static_cast<std::uint32_t>(accepted);
    tally_.bytes += static_cast<std::uint32_t>(bytes);
    return accepted > 0;
}

void OpeningKey::count(std::uint64_t highest_before, std::uint64_t highest) {
    // Where ids begin anew, there is no telling how many went before.
    const std::uint64_t step = highest_before != 0 && highest > highest_before ? highest - highest_before : 1;
    tally_.expected += static_cast<std::uint32_t>(step);
    tally_.gaps += step > 1 ? 1 : 0;
}

Verdict OpeningKey::check_replay(Generation& generation, std::uint64_t id) {
    ReplayWindow& window = generation.window;
    if (policy_.suite.id_format == crypto::IdFormat::timed) {
        return check_timed_replay(window, static_cast<std::uint32_t>(id >> 32), static_cast<std::uint32_t>(id));
    }
    const std::uint64_t counter = id & last_epoch_counter;
    if (!window.accept(counter)) return Verdict::replayed;
    return counter == window.highest() && &generation != previous_.get() ? Verdict::newest : Verdict::late;
}

Verdict OpeningKey::check_timed_replay(ReplayWindow& window, std::uint32_t counter, std::uint32_t time) {
    constexpr std::size_t max_left_windows = 32;
    if (time == window.time()) {
        if (!window.accept(counter)) return Verdict::replayed;
    } else {
        const auto left = std::ranges::find(left_windows_, time, &ReplayWindow::time);
        const bool is_known = left != left_windows_.end();
        // A longer step is a new run of the peer, which has no stragglers worth the risk of a replay.
        if (is_known && time + 1 == window.time()) return left->accept(counter) ? Verdict::late : Verdict::replayed;
        const bool moves_on = !is_known && (time > latest_time_ || time - 1 == window.time());
        if (!moves_on && !follows_earlier_clock_) return Verdict::replayed;

        ReplayWindow next = is_known ? *left : ReplayWindow{policy_.replay_window};
        if (!next.accept(counter, time)) return Verdict::replayed;
        if (is_known || left_windows_.size() == max_left_windows) {
            left_windows_.erase(is_known ? left : left_windows_.begin());
        }
        left_windows_.push_back(std::exchange(window, next));
        latest_time_ = std::max(latest_time_, time);
    }
    follows_earlier_clock_ = false;
    return counter == window.highest() ? Verdict::newest : Verdict::late;
}

std::uint32_t OpeningKey::epoch_to_match() const {
    if (!secret_) return 0;
    return current_->epoch + (current_->usage > policy_.worn_usage() ? 1 : 0);
}

bool OpeningKey::worn() const {
    if (forgeries_ >= policy_.max_forgeries / 2) return true;
    if (secret_) return current_->epoch >= policy_.worn_epoch;
    return current_->window.highest() >= policy_.worn_counter || current_->usage >= policy_.worn_usage();
}

}  // namespace vpn
