#pragma once

#include "core/base/bytes.hpp"

namespace vpn {

/// What a TCP connection speaks, as far as its first bytes tell.
enum class Speech : std::uint8_t { unknown, openvpn, other };

/// No more are ever needed.
inline constexpr std::size_t telling_bytes = 3;

/// An OpenVPN client opens with a length that suits a reset, and then that opcode.
Speech speech_of(Bytes start);

}  // namespace vpn
