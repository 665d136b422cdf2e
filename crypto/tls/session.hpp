#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "crypto/secret.hpp"
#include "crypto/tls/identity.hpp"

namespace vpn::crypto {

class TlsContext;
struct SignatureJob;

struct TlsFailure {
    /// A whole explanation: "the server's certificate 'CN=gw' expired on 2025-01-31 09:00:00 UTC; renew it".
    std::string text;
    bool revoked = false;  ///< the peer's alert says that our certificate is
};

/// One TLS connection over memory: no tickets, resumption or renegotiation. Nothing a peer sends makes it throw.
/// After construction and after each call, there may be output to take; after a failure, that is the alert.
class TlsSession {
public:
    enum class State { handshaking, established, failed };

    static constexpr std::size_t max_record_size = 16384;
    /// More ciphertext than this waiting in either direction fails the session.
    static constexpr std::size_t max_backlog = 65536;

    /// Takes the context's role. A client's first flight is ready at once.
    explicit TlsSession(std::shared_ptr<const TlsContext> context);
    TlsSession(TlsSession&&) noexcept;
    TlsSession& operator=(TlsSession&&) noexcept;
    ~TlsSession();

    /// The next bytes of the peer's stream, cut anywhere. Once established, read() until it gives nothing.
    void feed(Bytes ciphertext);
    /// The next bytes of our stream, up to `limit`.
    Buffer take_output(std::size_t limit = std::numeric_limits<std::size_t>::max());
    [[nodiscard]] std::size_t output_size() const;

    /// With an external key, the signature that the handshake waits for; else null. Give it its reply, and resume().
    [[nodiscard]] std::shared_ptr<SignatureJob> signature_job() const;
    /// False, with nothing done, unless a job has its reply.
    bool resume();

    /// Sends exactly one record of 1 to max_record_size bytes. False, with nothing sent, unless established.
    bool write(Bytes plaintext);
    /// The next whole record. It may fail the session. In TLS 1.3 this is where a client learns that it was refused.
    std::optional<SecretBuffer> read();

    [[nodiscard]] State state() const;
    /// Meaningful once failed.
    [[nodiscard]] const TlsFailure& failure() const;

    // The rest needs a handshake that has finished.

    /// RFC 5705, with no context.
    void export_keys(std::string_view label, MutableBytes out) const;
    [[nodiscard]] const PeerIdentity& peer() const;
    /// "TLSv1.3, TLS_AES_256_GCM_SHA384, X25519".
    [[nodiscard]] std::string description() const;

private:
    struct Connection;
    std::unique_ptr<Connection> connection_;
};

}  // namespace vpn::crypto
