#include "crypto/tls/failure.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "core/base/format.hpp"
#include "crypto/openssl.hpp"

namespace vpn::crypto {
namespace {

constexpr std::string_view compare_versions = "compare 'tls-version-min' and 'tls-version-max' at both ends";
constexpr std::string_view compare_ciphers = "compare 'tls-cipher', 'tls-ciphersuites' and 'tls-groups' at both ends";

/// The first reason that the TLS library itself gave; those of the libraries below it are too vague.
int first_tls_reason() {
    while (const unsigned long error = ERR_peek_error()) {
        if (ERR_GET_LIB(error) == ERR_LIB_SSL) return ERR_GET_REASON(error);
        ERR_get_error();
    }
    return 0;
}

/// What the peer's alert says of our certificate, or nothing if it is about something else.
std::string verdict_on_certificate(int alert, const CertificateInfo& ours) {
    switch (alert) {
        case SSL_AD_CERTIFICATE_EXPIRED:
            return fmt::format("as expired (it runs to {}); renew it, or check the peer's clock, CA and CRL",
                               format_date(ours.not_after));
        case SSL_AD_CERTIFICATE_REVOKED: return "as revoked; ask for a new one";
        case SSL_AD_UNKNOWN_CA:
            return fmt::format("because it does not trust the issuer '{}'; check its 'ca'", ours.issuer);
        case SSL_AD_UNSUPPORTED_CERTIFICATE: return "as the wrong kind for our role; check which certificate is whose";
        case SSL_AD_BAD_CERTIFICATE:
        case SSL_AD_CERTIFICATE_UNKNOWN:
        case SSL_AD_DECRYPT_ERROR:
        case SSL_AD_ACCESS_DENIED: return fmt::format("({}); its log says why", SSL_alert_desc_string_long(alert));
        default: return {};
    }
}

std::string explain_alert(int alert, const FailedEnd& us) {
    const std::string_view peer = role_name(opposite(us.role));
    if (us.uses_psk && alert != SSL_AD_BAD_RECORD_MAC && alert != SSL_AD_INTERNAL_ERROR) {
        return fmt::format("the {} refused our key; use the same --secret file at both ends", peer);
    }
    if (us.certificate != nullptr) {
        if (const std::string verdict = verdict_on_certificate(alert, *us.certificate); !verdict.empty()) {
            return fmt::format("the {} refused our certificate '{}' {}", peer, us.certificate->subject, verdict);
        }
    }
    switch (alert) {
        case SSL_AD_CERTIFICATE_REQUIRED: return "the server demands a client certificate; add 'cert' and 'key'";
        case SSL_AD_PROTOCOL_VERSION: return fmt::format("the {} refused our TLS version; {}", peer, compare_versions);
        case SSL_AD_HANDSHAKE_FAILURE:
        case SSL_AD_INSUFFICIENT_SECURITY:
            return fmt::format(
                "the {} refused the handshake, over {} or for want of a shared cipher; read its log, and {}", peer,
                us.certificate != nullptr ? "our certificate" : "our lack of a certificate", compare_ciphers);
        default:
            return fmt::format("the {} ended TLS with the alert '{}'; its log says why", peer,
                               SSL_alert_desc_string_long(alert));
    }
}

std::string explain_own_error(int reason, const std::string& words, const FailedEnd& us) {
    const std::string_view peer = role_name(opposite(us.role));
    switch (reason) {
        case 0: return fmt::format("the {} closed the TLS connection", peer);
        case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
            return "the client sent no certificate; give it one, or check passwords with 'verify-client-cert optional'";
        case SSL_R_CERTIFICATE_VERIFY_FAILED:
            return fmt::format("the {}'s certificate is malformed; issue it again", peer);
        case SSL_R_UNSUPPORTED_PROTOCOL:
        case SSL_R_VERSION_TOO_LOW:
            return fmt::format("the {} shares no TLS version with us; {}", peer, compare_versions);
        case SSL_R_NO_SHARED_CIPHER:
        case SSL_R_NO_SHARED_GROUPS:
        case SSL_R_NO_SUITABLE_KEY_SHARE:
            return fmt::format("the {} shares no TLS cipher or group with us; {}", peer, compare_ciphers);
        case SSL_R_DH_KEY_TOO_SMALL:
        case SSL_R_CA_MD_TOO_WEAK:
        case SSL_R_WRONG_SIGNATURE_TYPE:
#ifdef SSL_R_LEGACY_SIGALG_DISALLOWED_OR_UNSUPPORTED  // not in OpenSSL 3.0.2
        case SSL_R_LEGACY_SIGALG_DISALLOWED_OR_UNSUPPORTED:
#endif
        case SSL_R_NO_SUITABLE_SIGNATURE_ALGORITHM:
            return fmt::format(
                "the handshake needs weaker cryptography than we allow ({}); update the {}, or lower "
                "'tls-cert-profile' (to 'insecure' at worst)",
                words, peer);
        default: return fmt::format("TLS with the {} failed: {}", peer, words);
    }
}

bool shows_missing_psk(int reason) {
    return reason == SSL_R_CERTIFICATE_VERIFY_FAILED || reason == SSL_R_BINDER_DOES_NOT_VERIFY ||
           reason == SSL_R_NO_SUITABLE_SIGNATURE_ALGORITHM || reason == SSL_R_NO_SHARED_CIPHER;
}

}  // namespace

TlsFailure explain_tls_failure(const FailedEnd& us) {
    const int reason = first_tls_reason();
    const std::string words = take_openssl_error();
    const int alert = reason - SSL_AD_REASON_OFFSET;
    const bool revoked = alert == SSL_AD_CERTIFICATE_REVOKED && us.certificate != nullptr;
    if (alert >= 0 && alert <= UINT8_MAX) return {explain_alert(alert, us), revoked};
    return {us.uses_psk && shows_missing_psk(reason) ? peer_lacks_psk(us.role) : explain_own_error(reason, words, us)};
}

std::string peer_lacks_psk(TlsRole our_role) {
    return fmt::format("the {} did not prove that it has our key; use the same --secret file at both ends",
                       role_name(opposite(our_role)));
}

}  // namespace vpn::crypto
