#pragma once

#include <functional>
#include <string>

#include "core/base/bytes.hpp"

/// What is asked of whoever holds a key that cannot be read, a card or a front end, and what comes back.
namespace vpn {

/// One signature, in each of the forms that a holder may take.
struct SignatureRequest {
    enum class Scheme : std::uint8_t { ecdsa, rsa_pkcs1, rsa_pss };  ///< PSS has a salt as long as the digest

    Scheme scheme = Scheme::ecdsa;
    std::string hash;  ///< "SHA256"
    Buffer message;
    Buffer digest;  ///< for rsa_pkcs1, inside its DigestInfo
    Buffer padded;  ///< ready for raw RSA
    /// Whether a signature is the one that is asked for. It outlasts the handshake, and stays in this process.
    std::function<bool(Bytes)> is_met_by;
};

struct KeyReply {
    /// `login_failed` is any other failure while the card had a PIN to judge, so it may have counted it as wrong.
    enum class Outcome : std::uint8_t { failed, done, needs_pin, wrong_pin, login_failed };

    Outcome outcome = Outcome::failed;
    Buffer data;       ///< the signature, or the certificate
    std::string text;  ///< what has failed, with its fix; or the label of the card whose PIN it is about
};

}  // namespace vpn
