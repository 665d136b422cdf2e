#include "core/data/keys/key_policy.hpp"

#include "core/base/error.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "crypto/kdf.hpp"

namespace vpn {
namespace {

constexpr std::uint64_t gcm_usage_limit = std::uint64_t{1} << 36;
constexpr std::uint64_t small_block_rekey_bytes = std::uint64_t{64} << 20;

crypto::Cipher data_cipher_of(const PeerOptions& options) {
    const auto cipher = crypto::Cipher::find(options.cipher);
    if (!cipher) {
        throw Error{fmt::format("cipher '{}' is unknown", printable(options.cipher)),
                    "choose one that --show-ciphers lists", ExitCode::bad_config};
    }
    // Nonces made of packet ids would repeat under the same key at every restart.
    if (options.format == WireFormat::static_key && !cipher->suits_static_key()) {
        throw Error{fmt::format("{} cannot be used with a classic static key", cipher->name), "choose a CBC cipher",
                    ExitCode::bad_config};
    }
    if (options.epoch_format && !cipher->is_aead()) {
        throw Error{fmt::format("{} cannot be used with the epoch data format", cipher->name),
                    "choose an AEAD cipher such as AES-256-GCM", ExitCode::bad_config};
    }
    return *cipher;
}

std::optional<crypto::Digest> data_digest_of(const PeerOptions& options) {
    if (equal_ignoring_case(options.digest, "none")) return std::nullopt;
    if (auto digest = crypto::Digest::find(options.digest)) return digest;
    throw Error{fmt::format("digest '{}' is unknown", printable(options.digest)), "try SHA256", ExitCode::bad_config};
}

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

KeyPolicy::KeyPolicy(const PeerOptions& options)
    : suite{data_cipher_of(options)},
      is_static{options.format == WireFormat::static_key},
      start_time{static_cast<std::uint32_t>(options.start_time)},
      replay_window{options.replay_window},
      rekey_bytes{options.rekey_bytes},
      rekey_packets{options.rekey_packets} {
    if (!suite.cipher.is_aead()) suite.digest = data_digest_of(options);
    if (options.epoch_format) suite.id_format = crypto::IdFormat::epoch;
    if (is_static || suite.cipher.mode == crypto::CipherMode::feedback) suite.id_format = crypto::IdFormat::timed;
    if (suite.cipher.mode == crypto::CipherMode::gcm) max_usage = gcm_usage_limit;
    if (rekey_bytes == 0 && suite.cipher.has_small_blocks()) rekey_bytes = small_block_rekey_bytes;
}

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
