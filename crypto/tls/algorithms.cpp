#include "crypto/tls/context_state.hpp"

#include <openssl/err.h>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "crypto/pki/pem.hpp"

namespace vpn::crypto {
namespace {

/// OpenVPN's documented default: every suite left is forward-secret.
constexpr const char* default_tls_ciphers = "DEFAULT:!EXP:!LOW:!MEDIUM:!kDH:!kECDH:!DSS:!PSK:!SRP:!kRSA";

constexpr unsigned long first_openssl_with_ml_kem = 0x30500000;
/// In the syntax of OpenSSL 3.5. '*' sends a key share, so that a peer without ML-KEM costs no round trip; a server
/// takes the first '/' tier that the client supports at all.
constexpr const char* hybrid_first_groups =
    "*X25519MLKEM768/*X25519:secp256r1/X448:secp384r1:secp521r1/ffdhe2048:ffdhe3072";

int protocol_number(TlsVersion version) {
    return TLS1_VERSION + static_cast<int>(version);
}

int security_level(CertificateProfile profile) {
    switch (profile) {
        case CertificateProfile::insecure: return 0;
        case CertificateProfile::legacy: return 1;
        case CertificateProfile::preferred: return 2;
        case CertificateProfile::suiteb: break;
    }
    return 3;
}

/// OpenVPN writes IANA's names with hyphens.
std::string with_underscores(std::string_view name) {
    std::string iana = to_upper(name);
    std::replace(iana.begin(), iana.end(), '-', '_');
    return iana;
}

std::string to_openssl_cipher_list(std::string_view list) {
    std::vector<std::string> entries;
    for (const std::string_view entry : split(list, ':')) {
        const std::size_t start = std::min(entry.find_first_not_of("!+-"), entry.size());
        const std::string_view known = OPENSSL_cipher_name(with_underscores(entry.substr(start)).c_str());
        entries.push_back(known == "(NONE)" ? std::string{entry} : fmt::format("{}{}", entry.substr(0, start), known));
    }
    return join(entries, ":");
}

void require_known(bool accepted, const TlsOption& option, std::string_view kind, std::string_view example) {
    ERR_clear_error();
    if (accepted) return;
    throw ConfigError{option.where, fmt::format("'{}' is not a usable list of {}", option.value, kind),
                      fmt::format("remove the line, or try {}", example)};
}

}  // namespace

void choose_versions_and_ciphers(SSL_CTX* context, const TlsSettings& settings) {
    if (settings.min_version > settings.max_version) {
        throw ConfigError{"tls-version-max", "it is lower than tls-version-min, which is 1.2 by default",
                          "raise the one or lower the other"};
    }
    ensure(SSL_CTX_set_min_proto_version(context, protocol_number(settings.min_version)) == 1 &&
           SSL_CTX_set_max_proto_version(context, protocol_number(settings.max_version)) == 1);

    // The level comes first, so that an @SECLEVEL in tls-cipher overrides it.
    SSL_CTX_set_security_level(context, security_level(settings.profile));
    const bool suite_b = settings.profile == CertificateProfile::suiteb;
    ensure(SSL_CTX_set_cipher_list(context, suite_b ? "SUITEB128" : default_tls_ciphers) == 1);
    if (!settings.ciphers.value.empty()) {
        require_known(SSL_CTX_set_cipher_list(context, to_openssl_cipher_list(settings.ciphers.value).c_str()) == 1,
                      settings.ciphers, "TLS 1.2 ciphers", "TLS-ECDHE-ECDSA-WITH-AES-256-GCM-SHA384");
    }
    if (!settings.ciphersuites.value.empty()) {
        require_known(SSL_CTX_set_ciphersuites(context, with_underscores(settings.ciphersuites.value).c_str()) == 1,
                      settings.ciphersuites, "TLS 1.3 ciphers", "TLS_AES_256_GCM_SHA384");
    }
}

void choose_groups(SSL_CTX* context, const TlsOption& groups) {
    if (!groups.value.empty()) {
        require_known(SSL_CTX_set1_groups_list(context, groups.value.c_str()) == 1, groups, "groups",
                      "X25519:secp256r1");
    } else if (OpenSSL_version_num() >= first_openssl_with_ml_kem) {
        // A library that was built without ML-KEM refuses the list and keeps its own.
        SSL_CTX_set1_groups_list(context, hybrid_first_groups);
        ERR_clear_error();
    }
}

void use_dh_parameters(SSL_CTX* context, const InputFile& file) {
    Key parameters = read_dh_parameters(file);
    if (SSL_CTX_set0_tmp_dh_pkey(context, parameters.get()) != 1) {
        throw file.error(fmt::format("cannot be used ({})", take_openssl_error()),
                         "use 'dh none', which needs no file");
    }
    std::ignore = parameters.release();  // The context owns them now.
}

}  // namespace vpn::crypto
