#pragma once

#include <array>

#include "core/base/bytes.hpp"

namespace vpn::crypto {

void fill_random(MutableBytes out);
/// Uniform in [0, bound).
std::uint32_t random_below(std::uint32_t bound);

template <std::size_t size>
std::array<std::uint8_t, size> random_bytes() {
    std::array<std::uint8_t, size> bytes{};
    fill_random(bytes);
    return bytes;
}

/// SipHash under a key chosen at start, for tables whose keys the network picks.
std::uint64_t keyed_hash(Bytes input);

}  // namespace vpn::crypto
