#include "core/data/keys/epoch.hpp"

#include "crypto/kdf.hpp"

namespace vpn {
namespace {

void expand_epoch_label(Bytes secret, std::string_view label, MutableBytes out) {
    constexpr std::string_view prefix = "ovpn ";
    Buffer info;
    Writer{info}
        .u16(static_cast<std::uint16_t>(out.size()))
        .u8(static_cast<std::uint8_t>(prefix.size() + label.size()))
        .text(prefix)
        .text(label)
        .u8(0);
    crypto::hkdf_expand(secret, info, out);
}

}  // namespace

EpochSecret::EpochSecret(crypto::KeySlot slot) {
    std::copy_n(slot.cipher.first(secret_.size()).begin(), secret_.size(), secret_.begin());
}

EpochSecret::~EpochSecret() {
    crypto::wipe(secret_.data(), secret_.size());
}

void EpochSecret::advance_to(std::uint32_t epoch) {
    for (; epoch_ < epoch; ++epoch_) {
        const EpochSecret before = *this;
        expand_epoch_label(before.secret_, "datakey upd", secret_);
    }
}

std::unique_ptr<crypto::Stage> EpochSecret::make_stage(const crypto::Suite& suite, crypto::Direction direction) const {
    crypto::SecretBuffer key(suite.cipher.key_size);
    crypto::SecretBuffer iv(suite.cipher.iv_size);
    expand_epoch_label(secret_, "data_key", key);
    expand_epoch_label(secret_, "data_iv", iv);
    return crypto::make_stage(suite, {key, iv}, direction);
}

}  // namespace vpn
