#include "core/packet/checksum.hpp"

#include <bit>
#include <cstring>

namespace vpn {
namespace {

// The compiler turns these into SSE2 or NEON, AVX2 and AVX-512, or into plain code where there are no vectors.
using Lanes128 = std::uint32_t __attribute__((vector_size(16)));
using Lanes256 = std::uint32_t __attribute__((vector_size(32)));
using Lanes512 = std::uint32_t __attribute__((vector_size(64)));

/// A vector loaded from the right place in this keeps only its last so many bytes.
constexpr auto zeros_then_ones = [] {
    std::array<std::uint8_t, 2 * sizeof(Lanes512)> mask{};
    std::fill(mask.begin() + sizeof(Lanes512), mask.end(), 0xff);
    return mask;
}();

/// Adds an even number of bytes, at least one vector of them, as words in the processor's byte order.
template <typename Lanes, bool copy>
[[gnu::always_inline]] inline Sum sum_vectors(const std::uint8_t* from, std::uint8_t* to, std::size_t size) {
    constexpr std::size_t width = sizeof(Lanes);
    // The last vector overlaps the one before it, and what they share is masked out.
    Lanes words;
    Lanes mask;
    std::memcpy(&words, from + size - width, width);
    std::memcpy(&mask, &zeros_then_ones[sizeof(Lanes512) - width + size % width], width);
    if constexpr (copy) std::memcpy(to + size - width, &words, width);

    // `whole` overflows, but knowing the sum of the high halves gives back that of the low ones.
    Lanes whole = words & mask;
    Lanes high = whole >> 16;
#pragma GCC unroll 2
    for (std::size_t at = 0; at + width <= size; at += width) {
        std::memcpy(&words, from + at, width);
        if constexpr (copy) std::memcpy(to + at, &words, width);
        whole += words;
        high += words >> 16;
    }
    const Lanes halves = whole - (high << 16) + high;
    std::uint32_t sum = 0;
    for (std::size_t lane = 0; lane < width / 4; ++lane) sum += halves[lane];
    return sum;
}

template <typename Lanes, bool copy>
[[gnu::always_inline]] inline Sum sum_any_size(Bytes bytes, std::uint8_t* to) {
    const std::uint8_t* from = bytes.data();
    const std::size_t even = bytes.size() & ~std::size_t{1};
    Sum sum = 0;
    if (even >= sizeof(Lanes128)) {
        sum = fold(even >= sizeof(Lanes) ? sum_vectors<Lanes, copy>(from, to, even)
                                         : sum_vectors<Lanes128, copy>(from, to, even));
        // Swapping the bytes of a sum is the same as summing swapped words.
        if constexpr (std::endian::native == std::endian::little) sum <<= 8;
    } else {
        for (std::size_t at = 0; at < even; at += 2) sum += load16(from + at);
        if constexpr (copy) std::copy_n(from, even, to);
    }
    if (even != bytes.size()) {
        sum += Sum{from[even]} << 8;
        if constexpr (copy) to[even] = from[even];
    }
    return sum;
}

Sum sum_portably(Bytes bytes) {
    return sum_any_size<Lanes128, false>(bytes, nullptr);
}
Sum copy_and_sum_portably(Bytes from, std::uint8_t* to) {
    return sum_any_size<Lanes128, true>(from, to);
}

#ifdef __x86_64__
[[gnu::target("avx2")]] Sum sum_avx2(Bytes bytes) {
    return sum_any_size<Lanes256, false>(bytes, nullptr);
}
[[gnu::target("avx2")]] Sum copy_and_sum_avx2(Bytes from, std::uint8_t* to) {
    return sum_any_size<Lanes256, true>(from, to);
}
[[gnu::target("avx512f")]] Sum sum_avx512(Bytes bytes) {
    return sum_any_size<Lanes512, false>(bytes, nullptr);
}
[[gnu::target("avx512f")]] Sum copy_and_sum_avx512(Bytes from, std::uint8_t* to) {
    return sum_any_size<Lanes512, true>(from, to);
}
#endif

const SumRoutines& fastest_sum_routines() {
    static const SumRoutines fastest = sum_routines().front();
    return fastest;
}

}  // namespace

std::vector<SumRoutines> sum_routines() {
    std::vector<SumRoutines> routines;
#ifdef __x86_64__
    // VBMI2 marks the generations that no longer lower their clock for 512-bit integer work.
    if (__builtin_cpu_supports("avx512vbmi2")) routines.push_back({"AVX-512", sum_avx512, copy_and_sum_avx512});
    if (__builtin_cpu_supports("avx2")) routines.push_back({"AVX2", sum_avx2, copy_and_sum_avx2});
#endif
    routines.push_back({"portable", sum_portably, copy_and_sum_portably});
    return routines;
}

Sum sum_bytes(Bytes bytes) {
    return fastest_sum_routines().sum_bytes(bytes);
}

Sum copy_and_sum(Bytes from, std::uint8_t* to) {
    return fastest_sum_routines().copy_and_sum(from, to);
}

}  // namespace vpn
