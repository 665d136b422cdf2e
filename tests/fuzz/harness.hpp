#pragma once

#include <cstdlib>

#include "core/base/bytes.hpp"

/// What the fuzz targets share. In all of them the wall clock stands still, and libsodium and OpenSSL draw on one
/// seeded generator, so keys, certificates and packets are the same in every process and a failing input fails again.
namespace vpn::test {

/// Not inlined, so that a report has the line that failed.
[[gnu::noinline]] inline void require(bool holds) {
    if (!holds) std::abort();
}

/// Makes an input independent of those before it. Call it after making whatever is kept between inputs.
void rewind_randomness();

/// A byte of length and that many bytes, or all that are left.
inline Bytes counted_bytes(Reader& input) {
    const std::size_t wanted = input.u8();
    return input.take(std::min(wanted, input.remaining()));
}

}  // namespace vpn::test
