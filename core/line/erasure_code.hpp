#pragma once

#include <map>
#include <span>

#include "core/base/bytes.hpp"

/// A Reed-Solomon code over GF(256) with a Cauchy matrix: any n repairs make up for any n lost symbols.
namespace vpn::line {

/// The first `count` repairs of a block. Pads the symbols to the longest.
std::vector<Buffer> make_repairs(std::span<Buffer> symbols, std::size_t count);

/// Fills in the symbols that are empty, from as many repairs, which are keyed by row. The repairs must be of one size,
/// and no symbol longer. Pads the symbols to that size.
void recover(std::span<Buffer> symbols, std::map<std::uint8_t, Buffer> repairs);

}  // namespace vpn::line
