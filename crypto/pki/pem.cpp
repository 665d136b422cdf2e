#include "crypto/pki/pem.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "crypto/encoding.hpp"
#include "crypto/providers.hpp"

namespace vpn::crypto {
namespace {

/// The file as OpenSSL wants it: no indentation, LF line ends, and a blank line only after an old key's headers.
Bio open_pem(const InputFile& file) {
    load_providers();
    ERR_clear_error();
    Bio bio{ensured(BIO_new(BIO_s_secmem()))};
    std::string_view rest = file.content;
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    if (rest.starts_with(byte_order_mark)) rest.remove_prefix(byte_order_mark.size());
    while (!rest.empty()) {
        const std::size_t end = std::min(rest.find_first_of("\r\n"), rest.size() - 1);
        const std::string_view line = trim(rest.substr(0, end + 1));
        rest.remove_prefix(end + 1);
        if (line.empty()) continue;
        ensure(BIO_write(bio.get(), line.data(), static_cast<int>(line.size())) > 0);
        ensure(BIO_puts(bio.get(), line.starts_with("DEK-Info:") ? "\n\n" : "\n") > 0);
    }
    return bio;
}

struct PassphraseRequest {
    const SecretText* answer = nullptr;
    bool was_made = false;
};

/// Takes the place of OpenSSL's own callback, which would prompt on the terminal.
int supply_passphrase(char* out, int capacity, int /*writing*/, void* argument) {
    if (argument == nullptr) return -1;
    auto& request = *static_cast<PassphraseRequest*>(argument);
    request.was_made = true;
    if (request.answer == nullptr || request.answer->size() > static_cast<std::size_t>(capacity)) return -1;
    return static_cast<int>(request.answer->copy(out, request.answer->size()));
}

template <typename Object, typename ReadOne>
std::vector<Object> find_pem_objects(const InputFile& file, std::string_view kind, ReadOne read_one) {
    const Bio bio = open_pem(file);
    std::vector<Object> objects;
    while (Object object{read_one(bio.get(), nullptr, supply_passphrase, nullptr)})
        objects.push_back(std::move(object));
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
        throw file.error(fmt::format("is damaged at {} {} ({})", kind, objects.size() + 1, take_openssl_error()),
                         "copy the whole file again");
    }
    ERR_clear_error();
    return objects;
}

template <typename Object, typename Decode>
Object decode_der(Bytes der, Decode decode) {
    const std::uint8_t* cursor = der.data();
    Object object{der.empty() ? nullptr : decode(nullptr, &cursor, static_cast<long>(der.size()))};
    ERR_clear_error();
    return object;
}

using Pkcs12 = Owned<PKCS12, PKCS12_free>;

Pkcs12 decode_pkcs12(const InputFile& file) {
    load_providers();
    const std::optional<Buffer> decoded = from_base64(file.content);
    auto archive = decode_der<Pkcs12>(decoded ? Bytes{*decoded} : bytes_of(file.content), d2i_PKCS12);
    if (!archive) throw file.error("is not a PKCS#12 file", "copy the .p12 file again; inline, it must be in base64");
    return archive;
}

std::optional<Pkcs12Content> open_pkcs12(PKCS12* archive, const char* passphrase) {
    ERR_clear_error();
    EVP_PKEY* key = nullptr;
    X509* certificate = nullptr;
    STACK_OF(X509)* others = nullptr;
    if (PKCS12_parse(archive, passphrase, &key, &certificate, &others) != 1) return std::nullopt;
    Pkcs12Content content{Certificate{certificate}, Key{key}};
    while (sk_X509_num(others) > 0) content.authorities.emplace_back(sk_X509_shift(others));
    sk_X509_free(others);
    return content;
}

}  // namespace

std::vector<Certificate> read_certificates(const InputFile& file) {
    auto certificates = find_pem_objects<Certificate>(file, "certificate", PEM_read_bio_X509_AUX);
    if (!certificates.empty()) return certificates;
    if (decode_der<Certificate>(bytes_of(file.content), d2i_X509)) {
        throw file.error("is a certificate in binary form", "convert it with 'openssl x509 -inform der'");
    }
    throw file.error("holds no certificate", "it needs a block that starts '-----BEGIN CERTIFICATE-----'");
}

std::vector<Crl> read_crls(const InputFile& file) {
    auto crls = find_pem_objects<Crl>(file, "CRL", PEM_read_bio_X509_CRL);
    if (!crls.empty()) return crls;
    crls.push_back(decode_der<Crl>(bytes_of(file.content), d2i_X509_CRL));
    if (!crls.back()) throw file.error("holds no CRL", "it needs a block that starts '-----BEGIN X509 CRL-----'");
    return crls;
}

Key read_dh_parameters(const InputFile& file) {
    const Bio bio = open_pem(file);
    unsigned char* der = nullptr;
    long size = 0;
    Key parameters;
    if (PEM_bytes_read_bio(&der, &size, nullptr, PEM_STRING_DHPARAMS, bio.get(), supply_passphrase, nullptr) == 1) {
        const unsigned char* cursor = der;
        parameters.reset(d2i_KeyParams(EVP_PKEY_DH, nullptr, &cursor, size));
        OPENSSL_free(der);
    }
    ERR_clear_error();
    if (!parameters) throw file.error("holds no Diffie-Hellman parameters", "use 'dh none', which needs no file");
    return parameters;
}

Key read_private_key(const InputFile& file, const std::optional<SecretText>& passphrase) {
    PassphraseRequest request{passphrase ? &*passphrase : nullptr};
    Key key{PEM_read_bio_PrivateKey(open_pem(file).get(), nullptr, supply_passphrase, &request)};
    ERR_clear_error();
    if (key) return key;
    if (request.was_made) throw PassphraseError{file, passphrase.has_value()};
    if (file.content.find("PRIVATE KEY-----") != SecretText::npos) {
        throw file.error("holds a private key that is damaged or of an unknown kind", "copy the whole file again");
    }
    throw file.error("holds no private key", "it needs a block that starts like '-----BEGIN PRIVATE KEY-----'");
}

Pkcs12Content read_pkcs12(const InputFile& file, const std::optional<SecretText>& passphrase) {
    const Pkcs12 archive = decode_pkcs12(file);
    const char* secret = passphrase ? passphrase->c_str() : "";
    std::optional<Pkcs12Content> content = open_pkcs12(archive.get(), "");
    if (!content && passphrase) content = open_pkcs12(archive.get(), secret);
    if (!content) {
        const std::string reason = take_openssl_error();
        const bool passphrase_fits = PKCS12_verify_mac(archive.get(), secret, -1) == 1;
        ERR_clear_error();
        if (!passphrase_fits) throw PassphraseError{file, passphrase.has_value()};
        throw file.error(fmt::format("cannot be decrypted ({})", reason),
                         "install OpenSSL's legacy provider, or export the file again with AES");
    }
    if (!content->certificate || !content->key) {
        throw file.error("lacks a certificate or its private key", "export it again with both");
    }
    return std::move(*content);
}

void require_matching_key(const X509* certificate, const EVP_PKEY* key, const InputFile& key_file) {
    const bool matches = X509_check_private_key(certificate, key) == 1;
    ERR_clear_error();
    if (matches) return;
    throw key_file.error(fmt::format("does not match the certificate '{}'", describe(certificate).subject),
                         "use the key that the certificate was issued for");
}

}  // namespace vpn::crypto
