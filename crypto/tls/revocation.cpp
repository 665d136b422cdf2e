#include "crypto/tls/revocation.hpp"

#include "crypto/pki/pem.hpp"

namespace vpn::crypto {

RevocationSet::RevocationSet(const Revocations& revocations, const std::vector<Crl>& fixed)
    : serials_of_any_issuer_{revocations.serials.begin(), revocations.serials.end()} {
    for (const InputFile& file : revocations.lists) {
        for (Crl& crl : read_crls(file)) add(std::move(crl));
    }
    for (const Crl& crl : fixed) {
        ensure(X509_CRL_up_ref(crl.get()) == 1);
        add(Crl{crl.get()});
    }
}

bool RevocationSet::lists(const CertificateInfo& certificate) const {
    if (serials_of_any_issuer_.contains(certificate.serial)) return true;
    const auto issuer = serials_by_issuer_.find(certificate.issuer);
    return issuer != serials_by_issuer_.end() && issuer->second.contains(certificate.serial);
}

void RevocationSet::add(Crl crl) {
    std::set<std::string>& serials = serials_by_issuer_[name_text(X509_CRL_get_issuer(crl.get()))];
    for (RevokedSerial& entry : revoked_serials(crl.get())) serials.insert(std::move(entry.serial));
    crls_.push_back(std::move(crl));
}

}  // namespace vpn::crypto
