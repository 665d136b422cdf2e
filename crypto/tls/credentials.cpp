#include "crypto/tls/context_state.hpp"

#include <openssl/err.h>

#include "core/base/format.hpp"
#include "crypto/pki/pem.hpp"
#include "crypto/tls/external_key.hpp"

namespace vpn::crypto {
namespace {

class CredentialLoader {
public:
    CredentialLoader(SSL_CTX* context, const TlsSettings& settings) : context_{context}, settings_{settings} {}

    LoadedCredentials load() {
        require_complete_identity();
        if (settings_.ca) trust(read_certificates(*settings_.ca));
        load_capath();
        std::vector<Certificate> extra;
        if (settings_.extra_certs) extra = read_certificates(*settings_.extra_certs);

        if (settings_.pkcs12) {
            load_pkcs12(*settings_.pkcs12);
        } else if (settings_.cert) {
            load_certificate_and_key(*settings_.cert);
        }
        if (settings_.extra_certs && !loaded_.own_chain.empty()) send_along(extra, *settings_.extra_certs);
        if (loaded_.own_chain.size() == 1) complete_chain_from_authorities();
        require_way_to_verify();
        return std::move(loaded_);
    }

private:
    void require_complete_identity() const {
        if (settings_.pkcs12 || settings_.external_key) return;
        if (settings_.cert && !settings_.key) throw settings_.cert->error("has no private key", "add 'key FILE'");
        if (settings_.key && !settings_.cert) throw settings_.key->error("has no certificate", "add 'cert FILE'");
        if (settings_.cert) return;
        if (settings_.role == TlsRole::server) {
            throw ConfigError{"cert", "a TLS server needs a certificate", "add 'cert' and 'key', or run 'vpn init'"};
        }
        if (settings_.extra_certs)
            throw settings_.extra_certs->error("has no certificate to go with", "add 'cert FILE'");
    }

    void require_way_to_verify() const {
        const bool asks_nothing =
            settings_.role == TlsRole::server && settings_.client_certificate == ClientCertificate::none;
        if (asks_nothing || !loaded_.authorities.empty() || !settings_.peer_fingerprints.empty()) return;
        throw ConfigError{"ca", fmt::format("there is no way to verify the {}", role_name(opposite(settings_.role))),
                          "add 'ca FILE' or 'peer-fingerprint'"};
    }

    void trust(const std::vector<Certificate>& authorities) {
        for (const Certificate& authority : authorities) {
            ensure(X509_STORE_add_cert(SSL_CTX_get_cert_store(context_), authority.get()) == 1);
            loaded_.authorities.push_back(describe(authority.get()));
            ensure(X509_up_ref(authority.get()) == 1);
            loaded_.authority_certificates.emplace_back(authority.get());
        }
    }

    /// OpenSSL looks a CA up by the hash of its name, so it never finds one that is filed under another.
    void load_capath() {
        for (const InputFile& file : settings_.capath) {
            const std::vector<Certificate> certificates = read_certificates(file);
            const auto is_named = [&](const Certificate& certificate) {
                const std::string hash = fmt::format("{:08x}.", X509_subject_name_hash(certificate.get()));
                return file.path.substr(file.path.rfind('/') + 1).starts_with(hash);
            };
            if (std::ranges::any_of(certificates, is_named)) trust(certificates);
        }
    }

    void load_certificate_and_key(const InputFile& certificate_file) {
        std::vector<Certificate> chain = read_certificates(certificate_file);
        const Certificate own = std::move(chain.front());
        chain.erase(chain.begin());
        present(own, certificate_file);
        send_along(chain, certificate_file);
        if (settings_.external_key) return use_external_key(own, certificate_file, *settings_.external_key);
        use_key(own, read_private_key(settings_.key.value(), settings_.passphrase), *settings_.key);
    }

    void use_external_key(const Certificate& certificate, const InputFile& file, const ExternalKey& holder) {
        EVP_PKEY* public_key = X509_get0_pubkey(certificate.get());
        const bool is_rsa = EVP_PKEY_is_a(public_key, "RSA") == 1;
        if (!is_rsa && EVP_PKEY_is_a(public_key, "EC") != 1) {
            throw file.error("is for a kind of key that cannot be held elsewhere", "use an RSA or EC key");
        }
        use_key(certificate, external_key_for(public_key), file);
        loaded_.key_is_external = true;
        if (is_rsa && !holder.can_do_pss) do_without_pss(holder.where);
    }

    /// TLS 1.3 cannot, and a server's list of signatures would bind its clients too.
    void do_without_pss(const std::string& where) {
        constexpr std::string_view fix = "add `pss` or `nopadding`, if the management client can do either";
        if (settings_.role == TlsRole::server || settings_.min_version == TlsVersion::v1_3) {
            throw ConfigError{where, "an RSA key must sign with PSS in TLS 1.3, and on a server", fix};
        }
        ensure(SSL_CTX_set1_client_sigalgs_list(context_, "RSA+SHA256:RSA+SHA384:RSA+SHA512") == 1);
        if (settings_.max_version < TlsVersion::v1_3) return;
        ensure(SSL_CTX_set_max_proto_version(context_, TLS1_2_VERSION) == 1);
        loaded_.warnings.push_back(fmt::format("{}: without PSS, an RSA key allows only TLS 1.2; {}", where, fix));
    }

    void load_pkcs12(const InputFile& file) {
        const Pkcs12Content content = read_pkcs12(file, settings_.passphrase);
        present(content.certificate, file);
        if (settings_.ca || !settings_.capath.empty()) {
            send_along(content.authorities, file);
        } else {
            trust(content.authorities);
        }
        use_key(content.certificate, content.key, file);
    }

    void present(const Certificate& certificate, const InputFile& file) {
        require_usable(SSL_CTX_use_certificate(context_, certificate.get()) == 1, certificate, file);
    }

    void send_along(const std::vector<Certificate>& certificates, const InputFile& file) {
        for (const Certificate& certificate : certificates) {
            require_usable(SSL_CTX_add1_chain_cert(context_, certificate.get()) == 1, certificate, file);
        }
    }

    void require_usable(bool accepted, const Certificate& certificate, const InputFile& file) {
        if (!accepted) {
            const std::string reason = take_openssl_error();
            throw file.error(fmt::format("holds a certificate that cannot be used ({})", reason),
                             "replace it, or lower 'tls-cert-profile' (to 'insecure' at worst)");
        }
        loaded_.own_chain.push_back(describe(certificate.get()));
    }

    void use_key(const Certificate& certificate, const Key& key, const InputFile& file) {
        require_matching_key(certificate.get(), key.get(), file);
        if (SSL_CTX_use_PrivateKey(context_, key.get()) != 1) {
            throw file.error(fmt::format("holds a key that TLS cannot use ({})", take_openssl_error()), "replace it");
        }
    }

    /// People keep intermediate CAs in `ca` and expect them to be sent. Left alone, OpenSSL would search for them
    /// at every handshake, and send the root too, which the peer must have anyway.
    void complete_chain_from_authorities() {
        if (SSL_CTX_build_cert_chain(context_, SSL_BUILD_CHAIN_FLAG_NO_ROOT | SSL_BUILD_CHAIN_FLAG_IGNORE_ERROR) > 0) {
            SSL_CTX_set_mode(context_, SSL_MODE_NO_AUTO_CHAIN);
        }
        ERR_clear_error();
    }

    SSL_CTX* context_;
    const TlsSettings& settings_;
    LoadedCredentials loaded_;
};

}  // namespace

LoadedCredentials load_credentials(SSL_CTX* context, const TlsSettings& settings) {
    return CredentialLoader{context, settings}.load();
}

}  // namespace vpn::crypto
