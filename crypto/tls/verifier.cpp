#include "crypto/tls/verifier.hpp"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "core/base/format.hpp"

namespace vpn::crypto {
namespace {

void free_crl_stack(STACK_OF(X509_CRL) * stack) {
    sk_X509_CRL_free(stack);
}

/// As in OpenVPN, a CA that has no CRL here has revoked nothing.
int excuse_missing_crl(int accepted, X509_STORE_CTX* store) {
    if (accepted == 1 || X509_STORE_CTX_get_error(store) != X509_V_ERR_UNABLE_TO_GET_CRL) return accepted;
    X509_STORE_CTX_set_error(store, X509_V_OK);
    return 1;
}

bool verify_chain(X509_STORE_CTX* store, const RevocationSet& revoked) {
    const Owned<STACK_OF(X509_CRL), free_crl_stack> crls{ensured(sk_X509_CRL_new_null())};
    for (const Crl& crl : revoked.crls()) ensure(sk_X509_CRL_push(crls.get(), crl.get()) > 0);
    if (!revoked.crls().empty()) X509_STORE_CTX_set_flags(store, X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
    X509_STORE_CTX_set_verify_cb(store, excuse_missing_crl);
    X509_STORE_CTX_set0_crls(store, crls.get());
    const bool verified = X509_verify_cert(store) == 1;
    X509_STORE_CTX_set0_crls(store, nullptr);
    return verified;
}

std::string explain_chain_error(int error, const CertificateInfo& info, TlsRole peer_role) {
    switch (error) {
        case X509_V_ERR_CERT_HAS_EXPIRED:
            return fmt::format("expired on {}; renew it, or check this machine's clock", format_date(info.not_after));
        case X509_V_ERR_CERT_NOT_YET_VALID:
            return fmt::format("is not valid until {}; check this machine's clock", format_date(info.not_before));
        case X509_V_ERR_CERT_REVOKED: return "is revoked";
        case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
        case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
        case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
        case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
        case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
        case X509_V_ERR_AKID_SKID_MISMATCH:
        case X509_V_ERR_CERT_SIGNATURE_FAILURE:
            return fmt::format(
                "is not trusted: it was issued by '{:.200}' on {}; check that 'ca' holds that CA and its root",
                info.issuer, format_date(info.not_before));
        case X509_V_ERR_INVALID_PURPOSE:
            return fmt::format("was not issued for a {0}; use a {0} certificate", role_name(peer_role));
        case X509_V_ERR_CRL_HAS_EXPIRED: return "cannot be checked, because our CRL has expired; issue a new CRL";
        case X509_V_ERR_CRL_NOT_YET_VALID:
            return "cannot be checked, because our CRL is not valid yet; check this machine's clock";
        case X509_V_ERR_CRL_SIGNATURE_FAILURE:
            return "cannot be checked, because its CA did not sign our CRL; give 'crl-verify' that CA's own";
        case X509_V_ERR_EE_KEY_TOO_SMALL:
        case X509_V_ERR_CA_KEY_TOO_SMALL:
        case X509_V_ERR_CA_MD_TOO_WEAK:
            return fmt::format("is too weak ({}); replace it, or lower 'tls-cert-profile' (to 'insecure' at worst)",
                               X509_verify_cert_error_string(error));
        default: return fmt::format("is refused: {}", X509_verify_cert_error_string(error));
    }
}

bool has_extended_usage(const X509* certificate, const ASN1_OBJECT* wanted) {
    const Owned<EXTENDED_KEY_USAGE, EXTENDED_KEY_USAGE_free> usages{
        static_cast<EXTENDED_KEY_USAGE*>(X509_get_ext_d2i(certificate, NID_ext_key_usage, nullptr, nullptr))};
    for (int i = 0; i < sk_ASN1_OBJECT_num(usages.get()); ++i) {
        if (OBJ_cmp(sk_ASN1_OBJECT_value(usages.get(), i), wanted) == 0) return true;
    }
    return false;
}

bool is_issued_for(const X509* certificate, TlsRole role) {
    return has_extended_usage(certificate, OBJ_nid2obj(role == TlsRole::server ? NID_server_auth : NID_client_auth));
}

bool has_key_usage(X509* certificate) {
    return (X509_get_extension_flags(certificate) & EXFLAG_KUSAGE) != 0;
}

bool has_any_key_usage(X509* certificate, const std::vector<unsigned>& wanted) {
    const auto is_present = [&](unsigned bits) { return (X509_get_key_usage(certificate) & bits) == bits; };
    return has_key_usage(certificate) && (wanted.empty() || std::any_of(wanted.begin(), wanted.end(), is_present));
}

/// Old profiles outlive their server's certificate, so the modern mark of a role does as well as Netscape's.
bool has_netscape_type(const X509* certificate, TlsRole role) {
    constexpr int client_bit = 0;
    constexpr int server_bit = 1;
    const Owned<ASN1_BIT_STRING, ASN1_BIT_STRING_free> type{
        static_cast<ASN1_BIT_STRING*>(X509_get_ext_d2i(certificate, NID_netscape_cert_type, nullptr, nullptr))};
    if (!type) return is_issued_for(certificate, role);
    return ASN1_BIT_STRING_get_bit(type.get(), role == TlsRole::server ? server_bit : client_bit) == 1;
}

}  // namespace

Verifier::Verifier(const TlsSettings& settings)
    : peer_role_{opposite(settings.role)}, rules_{static_cast<const PeerRules&>(settings)}, attributes_{settings} {
    const auto& [where, usage] = rules_.remote_cert_eku;
    if (usage.empty()) return;
    extended_usage_.reset(OBJ_txt2obj(usage.c_str(), 0));
    ERR_clear_error();
    if (!extended_usage_) {
        throw ConfigError{where, fmt::format("'{}' is no key usage", usage),
                          "give an OID, or a name such as \"TLS Web Server Authentication\""};
    }
}

PeerVerdict Verifier::judge(X509_STORE_CTX* store, bool has_authorities, const RevocationSet& revoked) const {
    X509* leaf = X509_STORE_CTX_get0_cert(store);
    std::vector<X509*> chain{leaf};
    if (has_authorities || rules_.peer_fingerprints.empty()) {
        if (!verify_chain(store, revoked)) {
            const X509* culprit = X509_STORE_CTX_get_current_cert(store);
            const CertificateInfo info = describe(culprit != nullptr ? culprit : leaf);
            return refuse(info, X509_STORE_CTX_get_error_depth(store),
                          explain_chain_error(X509_STORE_CTX_get_error(store), info, peer_role_));
        }
        const STACK_OF(X509)* verified = X509_STORE_CTX_get0_chain(store);
        for (int i = 1; i < sk_X509_num(verified); ++i) chain.push_back(sk_X509_value(verified, i));
    }

    PeerVerdict verdict;
    verdict.identity.chain.reserve(chain.size());
    for (X509* certificate : chain) {
        const int depth = static_cast<int>(verdict.identity.chain.size());
        CertificateInfo& info = verdict.identity.chain.emplace_back(describe(certificate));
        if (revoked.lists(info)) {
            X509_STORE_CTX_set_error(store, X509_V_ERR_CERT_REVOKED);
            return refuse(info, depth, "is revoked");
        }
        std::string problem = depth == 0 ? check_leaf(leaf, info) : "";
        if (!has_plain_subject(certificate)) problem = "has a control character in its subject; issue it again without";
        if (!problem.empty()) {
            X509_STORE_CTX_set_error(store, X509_V_ERR_CERT_REJECTED);
            return refuse(info, depth, problem);
        }
        attributes_.track(certificate, depth, info);
        if (rules_.keep_certificates) info.pem = pem_of(certificate);
    }
    if (const std::string problem = check_issuer(verdict.identity); !problem.empty()) {
        X509_STORE_CTX_set_error(store, X509_V_ERR_CERT_REJECTED);
        return refuse(verdict.identity.chain.front(), 0, problem);
    }
    return verdict;
}

bool Verifier::takes_fingerprint_and_name(const PeerIdentity& peer) const {
    const CertificateInfo& leaf = peer.chain.front();
    return check_fingerprint(leaf).empty() && check_name(leaf).empty() && check_issuer(peer).empty();
}

std::string Verifier::check_leaf(X509* leaf, CertificateInfo& info) const {
    std::string problem = attributes_.rename(leaf, info);
    if (!problem.empty()) return problem;
    if (peer_role_ == TlsRole::client && info.common_name.empty()) return "has no common name; issue it again with one";
    problem = check_fingerprint(info);
    if (problem.empty()) problem = check_usage(leaf);
    if (problem.empty()) problem = check_name(info);
    return problem;
}

std::string Verifier::check_fingerprint(const CertificateInfo& info) const {
    if (rules_.peer_fingerprints.empty() || std::ranges::count(rules_.peer_fingerprints, info.sha256) > 0) return {};
    return fmt::format("has the fingerprint {}; if that is right, add it to 'peer-fingerprint'",
                       format_fingerprint(info.sha256));
}

std::string Verifier::check_issuer(const PeerIdentity& peer) const {
    if (rules_.issuer_hashes.empty()) return {};
    if (peer.chain.size() < 2) return "has no CA above it, which 'verify-hash' demands; use 'peer-fingerprint' for it";
    const CertificateInfo& issuer = peer.chain[1];
    for (const Buffer& hash : rules_.issuer_hashes) {
        if (std::ranges::equal(hash, issuer.sha1) || std::ranges::equal(hash, issuer.sha256)) return {};
    }
    return fmt::format("was issued by a CA with the SHA256 fingerprint {}; if that is right, add it to 'verify-hash'",
                       format_fingerprint(issuer.sha256));
}

std::string Verifier::check_usage(X509* leaf) const {
    if (rules_.remote_cert_tls && !(has_key_usage(leaf) && is_issued_for(leaf, *rules_.remote_cert_tls))) {
        return fmt::format("lacks the key usages that 'remote-cert-tls {0}' demands; use a {0} certificate",
                           role_name(*rules_.remote_cert_tls));
    }
    if (rules_.ns_cert_type && !has_netscape_type(leaf, *rules_.ns_cert_type)) {
        return fmt::format("lacks the type that 'ns-cert-type {0}' demands; use a {0} certificate",
                           role_name(*rules_.ns_cert_type));
    }
    if (rules_.remote_cert_ku && !has_any_key_usage(leaf, *rules_.remote_cert_ku)) {
        return "lacks the key usage that 'remote-cert-ku' demands; issue it again, or change that line";
    }
    if (extended_usage_ && !has_extended_usage(leaf, extended_usage_.get())) {
        return fmt::format("lacks the usage '{}' that 'remote-cert-eku' demands; issue it again, or change that line",
                           rules_.remote_cert_eku.value);
    }
    return {};
}

std::string Verifier::check_name(const CertificateInfo& info) const {
    if (!rules_.verify_name) return {};
    const std::string& wanted = rules_.verify_name->value;
    const auto mismatch = [&](std::string_view what) {
        return fmt::format("does not have the {} '{}'; check 'verify-x509-name'", what, wanted);
    };
    switch (rules_.verify_name->kind) {
        case NameCheck::Kind::subject: return info.subject == wanted ? "" : mismatch("subject");
        case NameCheck::Kind::name: return info.common_name == wanted ? "" : mismatch("name");
        case NameCheck::Kind::name_prefix: break;
    }
    return info.common_name.starts_with(wanted) ? "" : mismatch("name prefix");
}

PeerVerdict Verifier::refuse(const CertificateInfo& info, int depth, std::string_view problem) const {
    // A stranger chooses this subject, so its length is capped.
    return {.refusal = fmt::format("the {}'s {}certificate '{:.200}' {}", role_name(peer_role_), depth > 0 ? "CA " : "",
                                   info.subject, problem)};
}

}  // namespace vpn::crypto
