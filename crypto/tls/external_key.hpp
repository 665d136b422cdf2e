#pragma once

#include <openssl/types.h>

#include <memory>
#include <optional>
#include <string>

#include "crypto/fiber.hpp"
#include "crypto/pki/x509.hpp"
#include "crypto/tls/signature_job.hpp"

/// A private key that somebody else holds. OpenSSL cannot be told to come back for a signature, so:
///   SSL_do_handshake, on a Fiber -> our provider's key -> SignatureJob, pause ... answer -> check it -> go on
/// Private to this layer.
namespace vpn::crypto {

/// Stands for the private half of an RSA or EC key. It signs only inside a PausableHandshake.
Key external_key_for(EVP_PKEY* public_key);

class PausableHandshake {
public:
    explicit PausableHandshake(SSL* ssl) : ssl_{ssl} {}
    /// Fails the signature that it waits for, so that OpenSSL frees what it holds. `ssl` must still be there.
    ~PausableHandshake();

    /// What SSL_do_handshake() returns, or nothing while the job has no reply.
    std::optional<int> run();
    /// Null unless it has paused.
    [[nodiscard]] const std::shared_ptr<SignatureJob>& job() const { return job_; }
    /// Why there was no signature.
    [[nodiscard]] const std::string& problem() const { return problem_; }

    /// For the provider: pauses the handshake that is running. Returns a signature that verifies, or an empty one.
    static Buffer await_signature(EVP_PKEY* public_key, const std::string& hash, bool pss, Bytes message);

private:
    SSL* ssl_;
    std::optional<Fiber> fiber_;
    int result_ = 0;
    std::shared_ptr<SignatureJob> job_;
    std::string problem_;
};

}  // namespace vpn::crypto
