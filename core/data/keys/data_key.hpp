#pragma once

#include "core/data/keys/key_policy.hpp"
#include "core/data/replay_window.hpp"
#include "core/line/messages.hpp"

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

enum class Verdict : std::uint8_t {
    newest,  ///< accepted, and later than all before it
    late,    ///< accepted out of order
    forged,
    replayed,
    no_key,  ///< of an epoch that is out of reach, or the key has seen too many forgeries
};

/// The receiving half of a data key, with its replay windows.
class OpeningKey {
public:
    /// The policy must outlive the key.
    OpeningKey(const KeyPolicy& policy, crypto::KeySlot slot);

    /// Gives each parcel a verdict. Only a packet that authenticates moves a window or an epoch.
    void open(std::span<crypto::Parcel> parcels, std::span<Verdict> verdicts);
    void follow_earlier_clock() { follows_earlier_clock_ = true; }

    /// The epoch that our sending should have reached: the peer's, or one more to draw it off a key it overuses.
    [[nodiscard]] std::uint32_t epoch_to_match() const;

    /// Whether it is time to negotiate another.
    [[nodiscard]] bool worn() const;
    [[nodiscard]] const KeyMileage& mileage() const { return mileage_; }
    /// Of the packets that were accepted.
    [[nodiscard]] const line::Tally& tally() const { return tally_; }

private:
    static constexpr std::uint32_t epochs_ahead = 4;

    /// One epoch's key. The classic formats have a single one.
    struct Generation {
        std::uint32_t epoch;
        std::unique_ptr<crypto::Stage> stage;
        ReplayWindow window;
        std::uint64_t usage = 0;
    };

    [[nodiscard]] std::unique_ptr<Generation> derive(std::uint32_t epoch) const;
    Generation* generation_of(std::uint32_t epoch);
    void move_to(std::uint32_t epoch);
    bool open_with(Generation* generation, std::span<crypto::Parcel> parcels, std::span<Verdict> verdicts);
    void count(std::uint64_t highest_before, std::uint64_t highest);
    Verdict check_replay(Generation& generation, std::uint64_t id);
    Verdict check_timed_replay(ReplayWindow& window, std::uint32_t counter, std::uint32_t time);

    const KeyPolicy& policy_;
    std::optional<EpochSecret> secret_;  ///< of the current epoch
    std::unique_ptr<Generation> current_;
    std::unique_ptr<Generation> previous_;
    /// Derived when first asked for, and kept so that forgeries cannot make us derive them over and over.
    std::array<std::unique_ptr<Generation>, epochs_ahead> ahead_;
    /// Of other times in the ids, the last left last: for stragglers, and against replays once the clock has gone back.
    std::vector<ReplayWindow> left_windows_;
    std::uint32_t latest_time_ = 0;
    bool follows_earlier_clock_ = false;
    std::uint64_t forgeries_ = 0;
    line::Tally tally_;
    KeyMileage mileage_;
};

}  // namespace vpn
