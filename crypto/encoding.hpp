#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/base/bytes.hpp"

/// Hex and base64 in constant time. The decoders skip white space.
namespace vpn::crypto {

std::string to_hex(Bytes bytes);
std::optional<Buffer> from_hex(std::string_view text);
std::string to_base64(Bytes bytes);
std::optional<Buffer> from_base64(std::string_view text);

}  // namespace vpn::crypto
