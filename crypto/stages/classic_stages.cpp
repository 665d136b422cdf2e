#include "crypto/stages/parts.hpp"

namespace vpn::crypto {
namespace {

/// HMAC ‖ id ‖ payload. With a CFB or OFB cipher, the timed id and zeros make an IV, and the payload is enciphered.
class StreamStage final : public Stage {
public:
    StreamStage(const Suite& suite, KeySlot keys, Direction direction)
        : hmac_{suite, keys.hmac}, id_size_{suite.id_size()}, head_{layout(suite).head} {
        if (suite.cipher.mode != CipherMode::none) cipher_.emplace(suite.cipher, keys.cipher, direction);
    }

    static Layout layout(const Suite& suite) {
        return {.head = suite.hmac_size() + std::max(suite.id_size(), suite.cipher.iv_size)};
    }

    void seal(std::span<Parcel> parcels) override {
        for (const Parcel& parcel : parcels) {
            std::uint8_t* id = &parcel.body[hmac_.size()];
            store_id(id, id_size_, parcel.id);
            std::fill(id + id_size_, parcel.body.data() + head_, 0);
            apply_cipher(parcel);
            hmac_.sign(parcel.body);
        }
    }

    void open(std::span<Parcel> parcels) override {
        for (Parcel& parcel : parcels) {
            parcel.authentic = parcel.body.size() >= head_ && hmac_.verify(parcel.body);
            if (!parcel.authentic) continue;
            parcel.id = load_id(&parcel.body[hmac_.size()], id_size_);
            parcel.payload = parcel.body.subspan(head_);
            apply_cipher(parcel);
        }
    }

private:
    void apply_cipher(const Parcel& parcel) {
        if (!cipher_) return;
        cipher_->restart(&parcel.body[hmac_.size()]);
        cipher_->apply(parcel.payload);
    }

    std::optional<EvpCipher> cipher_;
    LeadingHmac hmac_;
    std::size_t id_size_;
    std::size_t head_;
};

/// HMAC ‖ IV ‖ CBC(id ‖ payload ‖ padding)
class CbcStage final : public Stage {
public:
    CbcStage(const Suite& suite, KeySlot keys, Direction direction)
        : cipher_{suite.cipher, keys.cipher, direction},
          hmac_{suite, keys.hmac},
          draw_random_{suite.draw_random},
          block_{suite.cipher.iv_size},
          id_size_{suite.id_size()} {}

    void seal(std::span<Parcel> parcels) override {
        std::array<std::uint8_t, 4096> pool;
        MutableBytes ivs;
        for (std::size_t index = 0; index < parcels.size(); ++index) {
            if (ivs.empty()) {
                ivs = MutableBytes{pool}.first(std::min(pool.size(), (parcels.size() - index) * block_));
                draw_random_(ivs);
            }
            seal_one(parcels[index], ivs.first(block_));
            ivs = ivs.subspan(block_);
        }
    }

    void open(std::span<Parcel> parcels) override {
        for (Parcel& parcel : parcels) parcel.authentic = open_one(parcel);
    }

private:
    void seal_one(const Parcel& parcel, Bytes iv) {
        const MutableBytes blocks = parcel.body.subspan(hmac_.size() + block_);
        const MutableBytes padding = blocks.subspan(id_size_ + parcel.payload.size());
        std::copy(iv.begin(), iv.end(), &parcel.body[hmac_.size()]);
        store_id(blocks.data(), id_size_, parcel.id);
        std::fill(padding.begin(), padding.end(), static_cast<std::uint8_t>(padding.size()));
        cipher_.restart(iv.data());
        cipher_.apply(blocks);
        hmac_.sign(parcel.body);
    }

    bool open_one(Parcel& parcel) {
        if (parcel.body.size() < hmac_.size() + 2 * block_) return false;
        const MutableBytes iv_and_blocks = parcel.body.subspan(hmac_.size());
        if ((iv_and_blocks.size() & (block_ - 1)) != 0 || !hmac_.verify(parcel.body)) return false;
        // Each block's plaintext depends only on it and the block before. So deciphering the IV as if it were a block
        // spoils nothing else, and spares a restart.
        cipher_.apply(iv_and_blocks);

        const MutableBytes blocks = iv_and_blocks.subspan(block_);
        const std::size_t pad = blocks.back();
        if (pad == 0 || pad > block_ || id_size_ + pad > blocks.size()) return false;
        const Bytes padding = blocks.last(pad);
        if (!std::all_of(padding.begin(), padding.end(), [&](std::uint8_t byte) { return byte == pad; })) return false;
        parcel.id = load_id(blocks.data(), id_size_);
        parcel.payload = blocks.subspan(id_size_, blocks.size() - id_size_ - pad);
        return true;
    }

    EvpCipher cipher_;
    LeadingHmac hmac_;
    void (*draw_random_)(MutableBytes);
    std::size_t block_;
    std::size_t id_size_;
};

Layout cbc_layout(const Suite& suite) {
    const std::size_t block = suite.cipher.iv_size;
    return {
        .head = suite.hmac_size() + block + suite.id_size(), .tail = 1, .block = block, .unpadded = suite.hmac_size()};
}

}  // namespace

extern const StageKind stream_stage{
    .library = "OpenSSL",
    .runs = [](const Cipher& cipher) { return cipher.mode == CipherMode::none || cipher.mode == CipherMode::feedback; },
    .layout = StreamStage::layout,
    .make = new_stage<StreamStage>,
};

extern const StageKind cbc_stage{
    .library = "OpenSSL",
    .runs = [](const Cipher& cipher) { return cipher.mode == CipherMode::cbc; },
    .layout = cbc_layout,
    .make = new_stage<CbcStage>,
};

}  // namespace vpn::crypto
