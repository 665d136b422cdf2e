#pragma once

#include "crypto/tls/session.hpp"
#include "crypto/tls/settings.hpp"

namespace vpn::crypto {

/// Our side of a connection, as far as an explanation needs it. Private to this layer.
struct FailedEnd {
    TlsRole role;
    bool uses_psk;
    const CertificateInfo* certificate;  ///< null if we have none
};

/// Turns the errors that OpenSSL has queued into words, and empties the queue.
TlsFailure explain_tls_failure(const FailedEnd& us);
std::string peer_lacks_psk(TlsRole our_role);

}  // namespace vpn::crypto
