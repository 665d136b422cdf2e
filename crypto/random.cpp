#include "crypto/random.hpp"

#include <sodium.h>

#include "core/base/error.hpp"

namespace vpn::crypto {
namespace {

void start_sodium() {
    static const bool started = sodium_init() >= 0;
    if (!started) throw Error{"the system has no source of randomness", "check that getrandom(2) is allowed"};
}

}  // namespace

void fill_random(MutableBytes out) {
    start_sodium();
    if (!out.empty()) randombytes_buf(out.data(), out.size());
}

std::uint32_t random_below(std::uint32_t bound) {
    start_sodium();
    return randombytes_uniform(bound);
}

std::uint64_t keyed_hash(Bytes input) {
    static const auto key = random_bytes<crypto_shorthash_KEYBYTES>();
    std::array<std::uint8_t, crypto_shorthash_BYTES> hash{};
    crypto_shorthash(hash.data(), input.data(), input.size(), key.data());
    return load64(hash.data());
}

}  // namespace vpn::crypto
