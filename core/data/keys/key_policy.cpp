#include "core/data/keys/key_policy.hpp"

#include "core/base/error.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"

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

}  // namespace vpn
