#include "crypto/stages/parts.hpp"

namespace vpn::crypto {
namespace {

/// HMAC ‖ IV ‖ CFB or OFB(payload), where the IV is the timed id and zeros.
class FeedbackStage final : public Stage {
public:
    FeedbackStage(const Suite& suite, KeySlot keys, Direction direction)
        : cipher_{suite.cipher, keys.cipher, direction}, hmac_{suite, keys.hmac}, iv_size_{suite.cipher.iv_size} {}

    void seal(std::span<Parcel> parcels) override {
        for (const Parcel& parcel : parcels) {
            std::uint8_t* iv = &parcel.body[hmac_.size()];
            std::fill_n(iv, iv_size_, 0);
            store64(iv, parcel.id);
            cipher_.restart(iv);
            cipher_.apply(parcel.payload);
            hmac_.sign(parcel.body);
        }
    }

    void open(std::span<Parcel> parcels) override {
        const std::size_t head = hmac_.size() + iv_size_;
        for (Parcel& parcel : parcels) {
            parcel.authentic = parcel.body.size() >= head && hmac_.verify(parcel.body);
            if (!parcel.authentic) continue;
            const std::uint8_t* iv = &parcel.body[hmac_.size()];
            parcel.id = load64(iv);
            parcel.payload = parcel.body.subspan(head);
            cipher_.restart(iv);
            cipher_.apply(parcel.payload);
        }
    }

private:
    EvpCipher cipher_;
    LeadingHmac hmac_;
    std::size_t iv_size_;
};

}  // namespace

extern const StageKind feedback_stage{
    .library = "OpenSSL",
    .runs = [](const Cipher& cipher) { return cipher.mode == CipherMode::feedback; },
    .layout = [](const Suite& suite) { return Layout{.head = suite.hmac_size() + suite.cipher.iv_size}; },
    .make = [](const Suite& suite, KeySlot keys, Direction direction) -> std::unique_ptr<Stage> {
        return std::make_unique<FeedbackStage>(suite, keys, direction);
    },
};

}  // namespace vpn::crypto
