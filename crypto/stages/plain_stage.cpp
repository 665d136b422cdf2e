#include "crypto/stages/parts.hpp"

namespace vpn::crypto {
namespace {

/// HMAC ‖ id ‖ payload
class PlainStage final : public Stage {
public:
    PlainStage(const Suite& suite, KeySlot keys) : hmac_{suite, keys.hmac}, id_size_{suite.id_size()} {}

    void seal(std::span<Parcel> parcels) override {
        for (const Parcel& parcel : parcels) {
            store_id(&parcel.body[hmac_.size()], id_size_, parcel.id);
            hmac_.sign(parcel.body);
        }
    }

    void open(std::span<Parcel> parcels) override {
        const std::size_t head = hmac_.size() + id_size_;
        for (Parcel& parcel : parcels) {
            parcel.authentic = parcel.body.size() >= head && hmac_.verify(parcel.body);
            if (!parcel.authentic) continue;
            parcel.id = load_id(&parcel.body[hmac_.size()], id_size_);
            parcel.payload = parcel.body.subspan(head);
        }
    }

private:
    LeadingHmac hmac_;
    std::size_t id_size_;
};

}  // namespace

extern const StageKind plain_stage{
    .library = "OpenSSL",
    .runs = [](const Cipher& cipher) { return cipher.mode == CipherMode::none; },
    .layout = [](const Suite& suite) { return Layout{.head = suite.hmac_size() + suite.id_size()}; },
    .make = [](const Suite& suite, KeySlot keys, Direction) -> std::unique_ptr<Stage> {
        return std::make_unique<PlainStage>(suite, keys);
    },
};

}  // namespace vpn::crypto
