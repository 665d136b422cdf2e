#pragma once

#include "crypto/stages/parts.hpp"

namespace vpn::crypto {

inline Layout aead_layout(const Suite& suite) {
    if (suite.id_format == IdFormat::epoch) return {.head = suite.id_size(), .tail = aead_tag_size};
    return {.head = suite.id_size() + aead_tag_size};
}

/// id ‖ tag ‖ ciphertext, or in the epoch format, id ‖ ciphertext ‖ tag.
/// An Algorithm is made from (Cipher, key, Direction), and has `void seal(AeadMessage)` and `bool open(AeadMessage)`.
template <typename Algorithm>
class AeadStage final : public Stage {
public:
    AeadStage(const Suite& suite, KeySlot keys, Direction direction)
        : algorithm_{suite.cipher, keys.cipher, direction},
          id_size_{suite.id_size()},
          tag_last_{suite.id_format == IdFormat::epoch} {
        // A 4-byte id stands before the fixed part of the nonce, and an epoch id is XORed into it.
        const std::size_t fixed = tag_last_ ? aead_nonce_size : aead_nonce_size - id_size_;
        std::copy_n(keys.hmac.first(fixed).begin(), fixed, nonce_mask_.end() - fixed);
    }
    ~AeadStage() override { wipe(nonce_mask_.data(), nonce_mask_.size()); }

    void seal(std::span<Parcel> parcels) override {
        for (const Parcel& parcel : parcels) store_id(parcel.body.data(), id_size_, parcel.id);
        for (const Parcel& parcel : parcels) algorithm_.seal(message_in(parcel));
    }

    void open(std::span<Parcel> parcels) override {
        for (Parcel& parcel : parcels) {
            parcel.authentic = false;
            if (parcel.body.size() < id_size_ + aead_tag_size) continue;
            parcel.id = load_id(parcel.body.data(), id_size_);
            const AeadMessage message = message_in(parcel);
            parcel.payload = message.text;
            parcel.authentic = algorithm_.open(message);
        }
    }

private:
    [[nodiscard]] AeadMessage message_in(const Parcel& parcel) const {
        const MutableBytes rest = parcel.body.subspan(id_size_);
        const std::size_t text_size = rest.size() - aead_tag_size;
        AeadMessage message{
            .nonce = nonce_mask_,
            .additional = {parcel.body.data() - parcel.bound_header, parcel.bound_header + id_size_},
            .text = tag_last_ ? rest.first(text_size) : rest.last(text_size),
            .tag = tag_last_ ? rest.last(aead_tag_size) : rest.first(aead_tag_size),
        };
        store64(message.nonce.data(), load64(nonce_mask_.data()) ^ (parcel.id << (64 - 8 * id_size_)));
        return message;
    }

    Algorithm algorithm_;
    std::array<std::uint8_t, aead_nonce_size> nonce_mask_{};
    std::size_t id_size_;
    bool tag_last_;
};

}  // namespace vpn::crypto
