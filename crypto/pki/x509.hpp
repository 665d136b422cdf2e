#pragma once

#include <openssl/x509.h>

#include "crypto/openssl.hpp"
#include "crypto/pki/authority.hpp"

/// OpenSSL's certificate objects, and what they say as plain values. Private to this layer.
namespace vpn::crypto {

using Certificate = Owned<X509, X509_free>;
using Crl = Owned<X509_CRL, X509_CRL_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using Bio = Owned<BIO, BIO_free>;

/// What has been written to a memory BIO.
std::string_view written_text(const Bio& bio);

/// What one of OpenSSL's PEM_write_bio functions writes.
template <typename Text = std::string, typename Write>
Text write_pem(Write write) {
    const Bio bio{ensured(BIO_new(BIO_s_secmem()))};
    ensure(write(bio.get()) > 0);
    return Text{written_text(bio)};
}

/// As UTF-8, with any control characters. Nothing if it cannot be decoded.
std::optional<std::string> field_value(const X509_NAME_ENTRY* field);
/// Control characters come out escaped.
std::string name_text(const X509_NAME* name);
inline std::string issuer_text(const Crl& crl) {
    return name_text(X509_CRL_get_issuer(crl.get()));
}
CertificateInfo describe(const X509* certificate);
std::string pem_of(const X509* certificate);
/// False if a field cannot be decoded or holds a NUL, or a common name holds any control character.
bool has_plain_subject(const X509* certificate);

std::vector<RevokedSerial> revoked_serials(X509_CRL* crl);
/// Zero for a malformed date.
UnixTime unix_time(const ASN1_TIME* time);

}  // namespace vpn::crypto
