#include "crypto/tls/revocation.hpp"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "core/base/format.hpp"
#include "crypto/pki/pem.hpp"

namespace vpn::crypto {
namespace {

/// Whoever holds an intermediate CA can make any number more.
constexpr std::size_t most_intermediates = 256;

bool may_share_key(const Crl& a, const Crl& b) {
    const auto key_id = [](const Crl& crl) {
        return Owned<AUTHORITY_KEYID, AUTHORITY_KEYID_free>{static_cast<AUTHORITY_KEYID*>(
            X509_CRL_get_ext_d2i(crl.get(), NID_authority_key_identifier, nullptr, nullptr))};
    };
    const auto of_a = key_id(a);
    const auto of_b = key_id(b);
    return !of_a || !of_b || !of_a->keyid || !of_b->keyid || ASN1_OCTET_STRING_cmp(of_a->keyid, of_b->keyid) == 0;
}

/// By date and by number, unless the two disagree. Not every list has a number, and a site's all have one date.
bool is_newer(const Crl& a, const Crl& b) {
    const auto number = [](const Crl& crl) {
        return Owned<ASN1_INTEGER, ASN1_INTEGER_free>{
            static_cast<ASN1_INTEGER*>(X509_CRL_get_ext_d2i(crl.get(), NID_crl_number, nullptr, nullptr))};
    };
    const auto of_a = number(a);
    const auto of_b = number(b);
    const int by_number = of_a && of_b ? ASN1_INTEGER_cmp(of_a.get(), of_b.get()) : 0;
    const int by_date = ASN1_TIME_compare(X509_CRL_get0_lastUpdate(a.get()), X509_CRL_get0_lastUpdate(b.get()));
    return std::min(by_number, by_date) >= 0 && std::max(by_number, by_date) > 0;
}

}  // namespace

bool is_signed_by_any(const Crl& crl, std::span<const Certificate> issuers) {
    const bool found = std::ranges::any_of(issuers, [&](const Certificate& issuer) {
        return X509_NAME_cmp(X509_get_subject_name(issuer.get()), X509_CRL_get_issuer(crl.get())) == 0 &&
               X509_CRL_verify(crl.get(), X509_get0_pubkey(issuer.get())) == 1;
    });
    ERR_clear_error();
    return found;
}

RevocationSet::RevocationSet(const Revocations& revocations)
    : serials_of_any_issuer_{revocations.serials.begin(), revocations.serials.end()} {
    for (const InputFile& file : revocations.lists) {
        for (Crl& crl : read_crls(file)) crls_.push_back(std::move(crl));
    }
    for (const Crl& crl : crls_) index_serials(crl);
}

void RevocationSet::index_serials(const Crl& crl) {
    std::set<std::string>& serials = serials_by_issuer_[issuer_text(crl)];
    for (RevokedSerial& entry : revoked_serials(crl.get())) serials.insert(std::move(entry.serial));
}

void RevocationSet::note_intermediate(X509* certificate) {
    const auto is_same = [&](const Certificate& known) { return X509_cmp(known.get(), certificate) == 0; };
    if (intermediates_.size() == most_intermediates || std::ranges::any_of(intermediates_, is_same)) return;
    ensure(X509_up_ref(certificate) == 1);
    intermediates_.emplace_back(certificate);
}

void RevocationSet::inherit(const RevocationSet& former, UnixTime now, std::span<const Certificate> authorities,
                            std::span<const Certificate> retired) {
    for (const Certificate& intermediate : former.intermediates_) note_intermediate(intermediate.get());
    std::vector<Crl> kept;
    for (const Crl& old : former.crls_) {
        const auto is_rival = [&](const Crl& crl) { return are_rivals(old, crl, authorities); };
        const auto is_successor = [&](const Crl& crl) {
            return is_rival(crl) && !outranks(old, crl, now, authorities);
        };
        if (std::ranges::any_of(crls_, is_successor)) continue;
        const bool is_empty = sk_X509_REVOKED_num(X509_CRL_get_REVOKED(old.get())) <= 0;
        if (!is_genuine(old, authorities) && (is_empty || is_signed_by_any(old, retired))) continue;
        const bool has_rival = std::ranges::any_of(crls_, is_rival);
        remarks_.push_back(fmt::format(
            "the CRL of '{}' {}, so its last good list stays in force until a restart; check that it is the right file",
            issuer_text(old), has_rival ? "is now an older one, or another CA's" : "is missing"));
        ensure(X509_CRL_up_ref(old.get()) == 1);
        kept.emplace_back(old.get());
    }
    if (kept.empty()) return;
    const auto is_outranked = [&](const Crl& crl) {
        return std::ranges::any_of(kept, [&](const Crl& old) { return are_rivals(old, crl, authorities); });
    };
    serials_by_issuer_.clear();
    // A genuine list that looks older may still hold news, as after a revocation in a site restored from a backup.
    for (const Crl& crl : crls_) {
        if (!is_outranked(crl) || is_genuine(crl, authorities)) index_serials(crl);
    }
    for (const Crl& crl : kept) index_serials(crl);
    std::erase_if(crls_, is_outranked);
    std::ranges::move(kept, std::back_inserter(crls_));
}

bool RevocationSet::are_rivals(const Crl& a, const Crl& b, std::span<const Certificate> authorities) const {
    // A CA may have several keys under one name, each with a list of its own. A stranger may use the name too.
    return X509_CRL_cmp(a.get(), b.get()) == 0 &&
           (may_share_key(a, b) || is_genuine(a, authorities) != is_genuine(b, authorities));
}

bool RevocationSet::outranks(const Crl& former, const Crl& fresh, UnixTime now,
                             std::span<const Certificate> authorities) const {
    const bool was_genuine = is_genuine(former, authorities);
    if (was_genuine != is_genuine(fresh, authorities)) return was_genuine;
    // One that a wrong clock has dated ahead shuts everybody out, and must give way to its correction.
    return is_newer(former, fresh) && unix_time(X509_CRL_get0_lastUpdate(former.get())) <= now;
}

bool RevocationSet::is_genuine(const Crl& crl, std::span<const Certificate> authorities) const {
    return is_signed_by_any(crl, authorities) || is_signed_by_any(crl, intermediates_);
}

bool RevocationSet::lists(const CertificateInfo& certificate) const {
    if (serials_of_any_issuer_.contains(certificate.serial)) return true;
    const auto issuer = serials_by_issuer_.find(certificate.issuer);
    return issuer != serials_by_issuer_.end() && issuer->second.contains(certificate.serial);
}

}  // namespace vpn::crypto
