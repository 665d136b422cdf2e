#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/bytes.hpp"
#include "crypto/input_file.hpp"
#include "crypto/secret.hpp"
#include "crypto/tls/identity.hpp"

namespace vpn::crypto {

enum class TlsRole { client, server };
enum class TlsVersion { v1_0, v1_1, v1_2, v1_3 };
enum class ClientCertificate { require, optional, none };
enum class CertificateProfile { insecure, legacy, preferred, suiteb };

constexpr TlsRole opposite(TlsRole role) {
    return role == TlsRole::client ? TlsRole::server : TlsRole::client;
}
constexpr std::string_view role_name(TlsRole role) {
    return role == TlsRole::client ? "client" : "server";
}

/// A value that only OpenSSL can judge, with the place to blame. An empty value means the default.
struct TlsOption {
    std::string where;
    std::string value;
};

/// verify-x509-name
struct NameCheck {
    enum class Kind { subject, name, name_prefix };
    Kind kind = Kind::subject;
    std::string value;
};

/// crl-verify, and the CRLs of a capath
struct Revocations {
    std::vector<InputFile> lists;      ///< each holds CRLs, as PEM or DER
    std::vector<std::string> serials;  ///< the `dir` form: the folder's file names, which are decimal serial numbers
};

/// Somebody else holds our private key, and signs for us.
struct ExternalKey {
    std::string where;
    bool can_do_pss = true;
};

/// What is asked of a peer's certificates beyond a sound chain, and what is kept of them.
struct PeerRules {
    std::vector<Fingerprint> peer_fingerprints;  ///< enough without a CA; with one, both must agree
    std::optional<TlsRole> remote_cert_tls;
    std::optional<TlsRole> ns_cert_type;
    std::optional<std::vector<unsigned>> remote_cert_ku;  ///< any one will do; empty asks only for the extension
    TlsOption remote_cert_eku;                            ///< a name or a dotted OID
    std::optional<NameCheck> verify_name;
    std::vector<Buffer> issuer_hashes;       ///< verify-hash: SHA-1 or SHA-256; any one will do
    std::vector<TlsOption> username_fields;  ///< x509-username-field
    std::vector<TlsOption> tracked;          ///< x509-track
    bool keep_certificates = false;          ///< a peer's, whole, for tls-export-cert and plugins
};

/// Everything that a TlsContext is made of. Members are named for OpenVPN's directives.
struct TlsSettings : PeerRules {
    TlsRole role = TlsRole::client;

    /// From derive_psk(). With it the handshake is TLS 1.3 without certificates, and only `groups` applies as well.
    GuardedKey psk;

    std::optional<InputFile> ca;
    std::vector<InputFile> capath;  ///< the folder's files that are named HASH.N; its CRLs are among `revocations`
    std::optional<InputFile> cert;
    std::optional<InputFile> key;
    std::optional<ExternalKey> external_key;  ///< in place of `key`; without `cert`, only the rest is checked
    std::optional<InputFile> extra_certs;
    std::optional<InputFile> pkcs12;  ///< binary or base64; its CAs are trusted unless `ca` or `capath` is given
    std::optional<InputFile> dh;      ///< absent for `dh none`
    std::optional<SecretText> passphrase;

    ClientCertificate client_certificate = ClientCertificate::require;
    Revocations revocations;

    TlsVersion min_version = TlsVersion::v1_2;
    TlsVersion max_version = TlsVersion::v1_3;
    TlsOption ciphers;       ///< tls-cipher: IANA or OpenSSL names
    TlsOption ciphersuites;  ///< tls-ciphersuites
    TlsOption groups;        ///< tls-groups or ecdh-curve
    CertificateProfile profile = CertificateProfile::legacy;
};

}  // namespace vpn::crypto
