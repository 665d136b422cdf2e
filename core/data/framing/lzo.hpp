#pragma once

#include <optional>

#include "core/base/bytes.hpp"

/// LZO1X. In a build without the library, both functions fail.
namespace vpn {

constexpr std::size_t lzo_worst_size(std::size_t size) {
    return size + size / 16 + 64 + 3;
}

/// `out` holds lzo_worst_size() bytes, and `dictionary` is working memory to pass again next time. Empty on failure.
Bytes lzo_compress(Bytes packet, MutableBytes out, Buffer& dictionary);
/// Nothing if the data is damaged or does not fit.
std::optional<MutableBytes> lzo_decompress(Bytes block, MutableBytes out);

}  // namespace vpn
