#include "crypto/pki/x509.hpp"

#include <openssl/pem.h>

#include <ctime>

#include "core/base/bytes.hpp"
#include "core/base/text.hpp"

namespace vpn::crypto {
namespace {

void free_openssl_memory(void* memory) {
    OPENSSL_free(memory);
}

int field_id(const X509_NAME_ENTRY* field) {
    return OBJ_obj2nid(X509_NAME_ENTRY_get_object(field));
}

std::string decimal(const ASN1_INTEGER* number) {
    const Owned<BIGNUM, BN_free> value{ensured(ASN1_INTEGER_to_BN(number, nullptr))};
    const Owned<char, free_openssl_memory> text{ensured(BN_bn2dec(value.get()))};
    return text.get();
}

}  // namespace

std::string_view written_text(const Bio& bio) {
    char* text = nullptr;
    const long size = BIO_get_mem_data(bio.get(), &text);
    return {text, static_cast<std::size_t>(size)};
}

std::optional<std::string> field_value(const X509_NAME_ENTRY* field) {
    unsigned char* utf8 = nullptr;
    const int size = ASN1_STRING_to_UTF8(&utf8, X509_NAME_ENTRY_get_data(field));
    const Owned<unsigned char, free_openssl_memory> owner{utf8};
    if (size < 0) return std::nullopt;
    return std::string{text_of({utf8, static_cast<std::size_t>(size)})};
}

std::string name_text(const X509_NAME* name) {
    const Bio bio{ensured(BIO_new(BIO_s_mem()))};
    X509_NAME_print_ex(bio.get(), name, 0,
                       XN_FLAG_SEP_CPLUS_SPC | XN_FLAG_FN_SN | ASN1_STRFLGS_UTF8_CONVERT | ASN1_STRFLGS_ESC_CTRL);
    return printable(written_text(bio));
}

CertificateInfo describe(const X509* certificate) {
    const X509_NAME* subject = X509_get_subject_name(certificate);
    const ASN1_INTEGER* serial = X509_get0_serialNumber(certificate);
    const Bytes serial_bytes{ASN1_STRING_get0_data(serial), static_cast<std::size_t>(ASN1_STRING_length(serial))};
    CertificateInfo info{.subject = name_text(subject),
                         .issuer = name_text(X509_get_issuer_name(certificate)),
                         .serial = decimal(serial),
                         .serial_hex = hex_with_colons(serial_bytes),
                         .not_before = unix_time(X509_get0_notBefore(certificate)),
                         .not_after = unix_time(X509_get0_notAfter(certificate))};
    ensure(X509_digest(certificate, EVP_sha256(), info.sha256.data(), nullptr) == 1 &&
           X509_digest(certificate, EVP_sha1(), info.sha1.data(), nullptr) == 1);

    for (int i = 0; i < X509_NAME_entry_count(subject); ++i) {
        const X509_NAME_ENTRY* field = X509_NAME_get_entry(subject, i);
        const int id = field_id(field);
        if (id == NID_undef) continue;
        info.fields.emplace_back(OBJ_nid2sn(id), printable(field_value(field).value_or("")));
        // Of several common names, the last is the most specific.
        if (id == NID_commonName) info.common_name = info.fields.back().second;
    }
    return info;
}

std::string pem_of(const X509* certificate) {
    return write_pem([&](BIO* bio) { return PEM_write_bio_X509(bio, certificate); });
}

bool has_plain_subject(const X509* certificate) {
    const X509_NAME* subject = X509_get_subject_name(certificate);
    for (int i = 0; i < X509_NAME_entry_count(subject); ++i) {
        const X509_NAME_ENTRY* field = X509_NAME_get_entry(subject, i);
        const std::optional<std::string> value = field_value(field);
        if (!value || value->find('\0') != std::string::npos) return false;
        if (field_id(field) == NID_commonName && printable(*value) != *value) return false;
    }
    return true;
}

std::vector<RevokedSerial> revoked_serials(X509_CRL* crl) {
    const STACK_OF(X509_REVOKED)* entries = X509_CRL_get_REVOKED(crl);
    std::vector<RevokedSerial> revoked;
    for (int i = 0; i < sk_X509_REVOKED_num(entries); ++i) {
        const X509_REVOKED* entry = sk_X509_REVOKED_value(entries, i);
        revoked.push_back(
            {decimal(X509_REVOKED_get0_serialNumber(entry)), unix_time(X509_REVOKED_get0_revocationDate(entry))});
    }
    return revoked;
}

UnixTime unix_time(const ASN1_TIME* time) {
    std::tm date{};
    return time != nullptr && ASN1_TIME_to_tm(time, &date) == 1 ? timegm(&date) : 0;
}

}  // namespace vpn::crypto
