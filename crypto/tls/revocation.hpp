#pragma once

#include <map>
#include <set>
#include <span>

#include "crypto/pki/x509.hpp"
#include "crypto/tls/settings.hpp"

namespace vpn::crypto {

/// By signature, since unrelated CAs often share a name.
bool is_signed_by_any(const Crl& crl, std::span<const Certificate> issuers);

/// The revocations in force, by issuer. Private to this layer.
///
/// Copying the wrong file, or an old one, must not let revoked peers back in. So a new set inherits from the one that
/// it replaces every list to which it has no successor.
class RevocationSet {
public:
    RevocationSet() = default;
    /// Throws ConfigError.
    explicit RevocationSet(const Revocations& revocations);

    /// Remembers an intermediate CA from a verified chain: often only peers have it, and it signs lists of its own.
    void note_intermediate(X509* certificate);
    /// `authorities` are the CAs that we trust, and `retired` those that a reload has dropped, whose lists go too.
    void inherit(const RevocationSet& former, UnixTime now, std::span<const Certificate> authorities,
                 std::span<const Certificate> retired = {});

    [[nodiscard]] bool lists(const CertificateInfo& certificate) const;
    [[nodiscard]] bool is_genuine(const Crl& crl, std::span<const Certificate> authorities) const;
    [[nodiscard]] const std::vector<Crl>& crls() const { return crls_; }
    /// Which lists were inherited, and why.
    [[nodiscard]] const std::vector<std::string>& remarks() const { return remarks_; }

private:
    [[nodiscard]] bool outranks(const Crl& former, const Crl& fresh, UnixTime now,
                                std::span<const Certificate> authorities) const;
    [[nodiscard]] bool are_rivals(const Crl& a, const Crl& b, std::span<const Certificate> authorities) const;
    void index_serials(const Crl& crl);

    std::vector<Crl> crls_;
    std::map<std::string, std::set<std::string>> serials_by_issuer_;
    std::set<std::string> serials_of_any_issuer_;
    std::vector<Certificate> intermediates_;
    std::vector<std::string> remarks_;
};

}  // namespace vpn::crypto
