#pragma once

#include <optional>

#include "core/base/signature.hpp"

namespace vpn::crypto {

/// A signature that a handshake waits for. The handshake owns it, so others keep only a weak pointer.
struct SignatureJob {
    SignatureRequest request;
    std::optional<KeyReply> reply;
};

/// An ECDSA signature as TLS has it, from the two numbers of equal length that a card gives.
Buffer encode_ecdsa_signature(Bytes r_and_s);

}  // namespace vpn::crypto
