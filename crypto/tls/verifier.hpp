#pragma once

#include "crypto/tls/attributes.hpp"
#include "crypto/tls/revocation.hpp"

namespace vpn::crypto {

/// The outcome of judging a peer's certificates.
struct PeerVerdict {
    PeerIdentity identity;  ///< empty if refused
    std::string refusal;    ///< empty if accepted
};

/// The rules that a peer's certificates must meet. Private to this layer.
class Verifier {
public:
    /// Throws ConfigError.
    explicit Verifier(const TlsSettings& settings);

    /// Also leaves the error in `store` from which OpenSSL picks its alert.
    /// Without `has_authorities`, only a fingerprint can vouch for the peer.
    [[nodiscard]] PeerVerdict judge(X509_STORE_CTX* store, bool has_authorities, const RevocationSet& revoked) const;
    /// The rules that can be applied again when the certificate itself is gone.
    [[nodiscard]] bool takes_fingerprint_and_name(const PeerIdentity& peer) const;

private:
    // Each returns what is wrong, as the end of a sentence about the certificate, or nothing.
    [[nodiscard]] std::string check_leaf(X509* leaf, CertificateInfo& info) const;
    [[nodiscard]] std::string check_fingerprint(const CertificateInfo& info) const;
    [[nodiscard]] std::string check_issuer(const PeerIdentity& peer) const;
    [[nodiscard]] std::string check_usage(X509* leaf) const;
    [[nodiscard]] std::string check_name(const CertificateInfo& info) const;

    [[nodiscard]] PeerVerdict refuse(const CertificateInfo& info, int depth, std::string_view problem) const;

    TlsRole peer_role_;
    PeerRules rules_;
    Owned<ASN1_OBJECT, ASN1_OBJECT_free> extended_usage_;
    Attributes attributes_;
};

}  // namespace vpn::crypto
