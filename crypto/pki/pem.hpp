#pragma once

#include <optional>
#include <vector>

#include "crypto/input_file.hpp"
#include "crypto/pki/x509.hpp"

/// Reads OpenSSL's objects from files as people have them: indented, with any line ends, amid other text and
/// objects. Each throws a ConfigError that names the file. None ever prompts. Private to this layer.
namespace vpn::crypto {

/// These two find at least one. A CRL may be DER as well.
std::vector<Certificate> read_certificates(const InputFile& file);
std::vector<Crl> read_crls(const InputFile& file);

Key read_dh_parameters(const InputFile& file);

/// These two also throw PassphraseError.
Key read_private_key(const InputFile& file, const std::optional<SecretText>& passphrase);

struct Pkcs12Content {
    Certificate certificate;
    Key key;
    std::vector<Certificate> authorities;
};
Pkcs12Content read_pkcs12(const InputFile& file, const std::optional<SecretText>& passphrase);

/// Throws unless `key`, read from `key_file`, is the private half of the certificate's key.
void require_matching_key(const X509* certificate, const EVP_PKEY* key, const InputFile& key_file);

}  // namespace vpn::crypto
