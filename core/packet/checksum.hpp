#pragma once

#include <string_view>

#include "core/base/bytes.hpp"

/// The Internet checksum (RFC 1071).
namespace vpn {

/// Big-endian words added up, with the carries not yet folded in. Sums of pieces that start at even offsets, and any
/// 16- or 32-bit fields, can simply be added.
using Sum = std::uint64_t;

inline std::uint16_t fold(Sum sum) {
    sum = (sum & 0xffffffff) + (sum >> 32);
    sum = (sum & 0xffff) + (sum >> 16);
    sum = (sum & 0xffff) + (sum >> 16);
    return static_cast<std::uint16_t>(sum + (sum >> 16));
}

/// What goes in the checksum field of bytes that, without it, have this sum.
inline std::uint16_t checksum_for(Sum sum) {
    return static_cast<std::uint16_t>(~fold(sum));
}

/// UDP keeps zero to mean "no checksum", and sends the other form of zero.
inline std::uint16_t udp_checksum_for(Sum sum) {
    const std::uint16_t checksum = checksum_for(sum);
    return checksum == 0 ? 0xffff : checksum;
}

/// Adding this takes `sum` away. Of a checksum field, it is the sum of all else that the field covers.
inline Sum negated(Sum sum) {
    return checksum_for(sum);
}

/// For a few whole 32-bit words, where a call would cost more than the work.
inline Sum sum_header(Bytes header) {
    Sum sum = 0;
    for (std::size_t at = 0; at + 4 <= header.size(); at += 4) sum += load32(header.data() + at);
    return sum;
}

/// For up to 128 KiB, with the widest vectors that the processor has.
Sum sum_bytes(Bytes bytes);
/// The same while copying, for little more than the price of the copy. The two must not overlap.
Sum copy_and_sum(Bytes from, std::uint8_t* to);

struct SumRoutines {
    std::string_view name;
    Sum (*sum_bytes)(Bytes);
    Sum (*copy_and_sum)(Bytes, std::uint8_t*);
};

/// The implementations that this processor can run; the first is the one in use.
std::vector<SumRoutines> sum_routines();

}  // namespace vpn
