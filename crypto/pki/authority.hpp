#pragma once

#include <string>
#include <vector>

#include "crypto/input_file.hpp"
#include "crypto/tls/identity.hpp"

namespace vpn::crypto {

/// A certificate and its private key, as PEM.
struct Credential {
    std::string certificate;
    SecretText key;
};

struct CertificateRequest {
    enum class Purpose { authority, server, client };
    std::string common_name;
    Purpose purpose = Purpose::client;
    UnixTime not_before = 0;
    UnixTime not_after = 0;
};

struct RevokedSerial {
    std::string serial;  ///< decimal
    UnixTime when = 0;
};

/// A new P-256 key with a certificate that it signs itself.
Credential self_sign(const CertificateRequest& request);

/// Signs certificates and CRLs. It keeps no records: serial numbers are random.
class Authority {
public:
    /// Throws ConfigError unless the key is the certificate's and is not encrypted.
    Authority(InputFile certificate, InputFile key);

    /// A new P-256 key and its certificate.
    [[nodiscard]] Credential issue(const CertificateRequest& request) const;
    /// A new certificate for a key that exists.
    [[nodiscard]] std::string certify(const CertificateRequest& request, const InputFile& key) const;

    /// A PEM CRL.
    [[nodiscard]] std::string sign_crl(const std::vector<RevokedSerial>& revoked, UnixTime issued,
                                       UnixTime next_update) const;

private:
    InputFile certificate_;
    InputFile key_;
};

/// Throws ConfigError unless the holder of `ca_certificate` signed it.
std::vector<RevokedSerial> read_own_crl(const InputFile& crl, const InputFile& ca_certificate);

/// Checks nothing.
std::string certificate_to_pem(Bytes der);

/// Every certificate of a PEM file, in order. Throws ConfigError if there is none.
std::vector<CertificateInfo> describe_certificates(const InputFile& file);

}  // namespace vpn::crypto
