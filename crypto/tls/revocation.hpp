#pragma once

#include <map>
#include <set>

#include "crypto/pki/x509.hpp"
#include "crypto/tls/settings.hpp"

namespace vpn::crypto {

/// The parsed form of Revocations. Private to this layer.
class RevocationSet {
public:
    RevocationSet() = default;
    /// `fixed` are the CRLs of a capath, which outlive a change of crl-verify. Throws ConfigError.
    RevocationSet(const Revocations& revocations, const std::vector<Crl>& fixed);

    [[nodiscard]] bool lists(const CertificateInfo& certificate) const;
    [[nodiscard]] const std::vector<Crl>& crls() const { return crls_; }

private:
    void add(Crl crl);

    std::vector<Crl> crls_;
    std::map<std::string, std::set<std::string>> serials_by_issuer_;
    std::set<std::string> serials_of_any_issuer_;
};

}  // namespace vpn::crypto
