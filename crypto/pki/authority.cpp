#include "crypto/pki/authority.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "crypto/pki/pem.hpp"
#include "crypto/providers.hpp"

namespace vpn::crypto {
namespace {

using Purpose = CertificateRequest::Purpose;
using Extension = Owned<X509_EXTENSION, X509_EXTENSION_free>;
using Integer = Owned<ASN1_INTEGER, ASN1_INTEGER_free>;
using Date = Owned<ASN1_TIME, ASN1_TIME_free>;

constexpr int serial_bits = 127;

struct Signer {
    Certificate certificate;  ///< null for a certificate that signs itself
    Key key;
};

Signer load_signer(const InputFile& certificate, const InputFile& key) {
    return {std::move(read_certificates(certificate).front()), read_private_key(key, std::nullopt)};
}

Key new_p256_key() {
    load_providers();
    return Key{ensured(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"))};
}

SecretText private_key_pem(const Key& key) {
    return write_pem<SecretText>(
        [&](BIO* bio) { return PEM_write_bio_PrivateKey(bio, key.get(), nullptr, nullptr, 0, nullptr, nullptr); });
}

Date asn1_date(UnixTime time) {
    return Date{ensured(ASN1_TIME_set(nullptr, static_cast<std::time_t>(time)))};
}

Integer asn1_integer(const std::string& decimal_text) {
    return Integer{ensured(s2i_ASN1_INTEGER(nullptr, decimal_text.c_str()))};
}

void set_random_serial(X509* certificate) {
    const Owned<BIGNUM, BN_free> serial{ensured(BN_new())};
    ensure(BN_rand(serial.get(), serial_bits, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1);
    ensured(BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate)));
}

void set_common_name(X509* certificate, const std::string& common_name) {
    const Owned<X509_NAME, X509_NAME_free> name{ensured(X509_NAME_new())};
    ensure(X509_NAME_add_entry_by_NID(name.get(), NID_commonName, MBSTRING_UTF8, bytes_of(common_name).data(),
                                      static_cast<int>(common_name.size()), -1, 0) == 1);
    ensure(X509_set_subject_name(certificate, name.get()) == 1);
}

void add_extensions(X509* certificate, X509* issuer, Purpose purpose) {
    X509V3_CTX context{};
    X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
    const auto add = [&](int id, const char* value) {
        const Extension extension{ensured(X509V3_EXT_nconf_nid(nullptr, &context, id, value))};
        ensure(X509_add_ext(certificate, extension.get(), -1) == 1);
    };
    add(NID_subject_key_identifier, "hash");
    if (issuer != certificate) add(NID_authority_key_identifier, "keyid");
    if (purpose == Purpose::authority) {
        add(NID_basic_constraints, "critical,CA:TRUE");
        add(NID_key_usage, "critical,keyCertSign,cRLSign");
    } else {
        add(NID_basic_constraints, "critical,CA:FALSE");
        add(NID_key_usage, "critical,digitalSignature");
        add(NID_ext_key_usage, purpose == Purpose::server ? "serverAuth" : "clientAuth");
    }
}

std::string sign_certificate(const CertificateRequest& request, const Key& key, const Signer& signer) {
    const Certificate owner{ensured(X509_new())};
    X509* certificate = owner.get();
    X509* issuer = signer.certificate ? signer.certificate.get() : certificate;
    set_random_serial(certificate);
    set_common_name(certificate, request.common_name);
    ensure(X509_set_version(certificate, X509_VERSION_3) == 1 &&
           X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) == 1 &&
           X509_set1_notBefore(certificate, asn1_date(request.not_before).get()) == 1 &&
           X509_set1_notAfter(certificate, asn1_date(request.not_after).get()) == 1 &&
           X509_set_pubkey(certificate, key.get()) == 1);
    add_extensions(certificate, issuer, request.purpose);
    ensure(X509_sign(certificate, signer.key.get(), EVP_sha256()) > 0);
    return pem_of(certificate);
}

void add_revoked(X509_CRL* crl, const RevokedSerial& revoked) {
    Owned<X509_REVOKED, X509_REVOKED_free> entry{ensured(X509_REVOKED_new())};
    ensure(X509_REVOKED_set_serialNumber(entry.get(), asn1_integer(revoked.serial).get()) == 1 &&
           X509_REVOKED_set_revocationDate(entry.get(), asn1_date(revoked.when).get()) == 1);
    ensure(X509_CRL_add0_revoked(crl, entry.release()) == 1);
}

}  // namespace

Credential self_sign(const CertificateRequest& request) {
    const Signer signer{nullptr, new_p256_key()};
    return {sign_certificate(request, signer.key, signer), private_key_pem(signer.key)};
}

Authority::Authority(InputFile certificate, InputFile key)
    : certificate_{std::move(certificate)}, key_{std::move(key)} {
    const Signer signer = load_signer(certificate_, key_);
    require_matching_key(signer.certificate.get(), signer.key.get(), key_);
}

Credential Authority::issue(const CertificateRequest& request) const {
    const Key key = new_p256_key();
    return {sign_certificate(request, key, load_signer(certificate_, key_)), private_key_pem(key)};
}

std::string Authority::certify(const CertificateRequest& request, const InputFile& key) const {
    return sign_certificate(request, read_private_key(key, std::nullopt), load_signer(certificate_, key_));
}

std::string Authority::sign_crl(const std::vector<RevokedSerial>& revoked, UnixTime issued,
                                UnixTime next_update) const {
    const Signer signer = load_signer(certificate_, key_);
    const Crl crl{ensured(X509_CRL_new())};
    ensure(X509_CRL_set_version(crl.get(), X509_CRL_VERSION_2) == 1 &&
           X509_CRL_set_issuer_name(crl.get(), X509_get_subject_name(signer.certificate.get())) == 1 &&
           X509_CRL_set1_lastUpdate(crl.get(), asn1_date(issued).get()) == 1 &&
           X509_CRL_set1_nextUpdate(crl.get(), asn1_date(next_update).get()) == 1);
    for (const RevokedSerial& entry : revoked) add_revoked(crl.get(), entry);
    // Entries are only ever added, so their count rises as a CRL's number must.
    const Integer number = asn1_integer(std::to_string(revoked.size()));
    ensure(X509_CRL_add1_ext_i2d(crl.get(), NID_crl_number, number.get(), 0, 0) == 1 && X509_CRL_sort(crl.get()) == 1 &&
           X509_CRL_sign(crl.get(), signer.key.get(), EVP_sha256()) > 0);
    return write_pem([&](BIO* bio) { return PEM_write_bio_X509_CRL(bio, crl.get()); });
}

std::vector<RevokedSerial> read_own_crl(const InputFile& crl, const InputFile& ca_certificate) {
    const Certificate certificate = std::move(read_certificates(ca_certificate).front());
    std::vector<RevokedSerial> revoked;
    for (const Crl& list : read_crls(crl)) {
        if (X509_CRL_verify(list.get(), X509_get0_pubkey(certificate.get())) != 1) {
            ERR_clear_error();
            throw crl.error("is not signed by " + ca_certificate.name(), "restore it from a backup");
        }
        const std::vector<RevokedSerial> entries = revoked_serials(list.get());
        revoked.insert(revoked.end(), entries.begin(), entries.end());
    }
    return revoked;
}

std::string certificate_to_pem(Bytes der) {
    if (der.empty()) return {};
    return write_pem(
        [&](BIO* bio) { return PEM_write_bio(bio, PEM_STRING_X509, "", der.data(), static_cast<long>(der.size())); });
}

std::vector<CertificateInfo> describe_certificates(const InputFile& file) {
    std::vector<CertificateInfo> descriptions;
    for (const Certificate& certificate : read_certificates(file)) descriptions.push_back(describe(certificate.get()));
    return descriptions;
}

}  // namespace vpn::crypto
