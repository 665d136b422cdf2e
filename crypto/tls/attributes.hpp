#pragma once

#include "crypto/pki/x509.hpp"
#include "crypto/tls/settings.hpp"

namespace vpn::crypto {

/// The parts of a peer's certificates that x509-username-field and x509-track pick. Private to this layer.
class Attributes {
public:
    /// Throws ConfigError.
    explicit Attributes(const PeerRules& rules);

    /// Puts the user name in place of the common name. Returns what is wrong, as the end of a sentence about the
    /// certificate, or nothing.
    [[nodiscard]] std::string rename(const X509* leaf, CertificateInfo& info) const;
    /// Puts what is tracked in place of the subject's fields, if anything is.
    void track(const X509* certificate, int depth, CertificateInfo& info) const;

private:
    using Object = Owned<ASN1_OBJECT, ASN1_OBJECT_free>;

    struct NamePart {
        std::string label;
        Object object;
        bool is_extension = false;
    };
    struct Tracked {
        std::string variable;
        Object object;
        bool whole_chain = false;
    };

    std::vector<NamePart> name_parts_;
    std::vector<Tracked> tracked_;
};

}  // namespace vpn::crypto
