#include "core/base/format.hpp"
#include "core/config/keys.hpp"
#include "core/config/resolve/resolve.hpp"

namespace vpn::options {
namespace {

void check_own_identity(Draft& draft) {
    const Config& config = draft.config;
    const crypto::TlsSettings& tls = config.tls.settings;
    if (tls.pkcs12 && (tls.cert || tls.key || tls.external_key)) {
        throw draft.error("pkcs12", "`cert` or `key` is given too", "remove one of the two");
    }
    if (tls.external_key) return;
    if (tls.cert && !tls.key) throw draft.error("cert", "its private key is missing", "add `key FILE`");
    if (tls.key && !tls.cert) throw draft.error("key", "its certificate is missing", "add `cert FILE`");
    if (tls.cert || tls.pkcs12) return;
    if (config.is_tls_server())
        throw draft.lack("a server needs a certificate", "add `cert` and `key`; vpn init makes them");
    if (!config.credentials.use_password && config.credentials.auth_token.empty()) {
        throw draft.lack("the client has nothing to prove who it is", "add `cert` and `key`, or auth-user-pass");
    }
}

void check_peer_verification(Draft& draft) {
    const Config& config = draft.config;
    const crypto::TlsSettings& tls = config.tls.settings;
    if (tls.peer_fingerprints.empty()) draft.refuse({"peer-fingerprint"}, "it holds no fingerprint", "add the peer's");
    if (tls.issuer_hashes.empty()) draft.refuse({"verify-hash"}, "it holds no fingerprint", "add the CA's");
    const bool has_authority = tls.ca || !config.tls.ca_directory.empty() || tls.pkcs12;
    if (!has_authority)
        draft.refuse({"verify-hash"}, "there is no CA to check", "add `ca FILE`, or use peer-fingerprint alone");
    const bool has_trust = has_authority || !tls.peer_fingerprints.empty();
    if (!has_trust && tls.client_certificate != crypto::ClientCertificate::none) {
        throw draft.lack(fmt::format("there is no way to verify the {}", config.is_tls_server() ? "clients" : "server"),
                         "add `ca FILE` or peer-fingerprint");
    }
    const bool checks_role = tls.remote_cert_tls || tls.ns_cert_type || tls.verify_name ||
                             !tls.remote_cert_eku.value.empty() || !tls.peer_fingerprints.empty() ||
                             config.scripts.find(Hook::tls_verify) != nullptr;
    if (!checks_role && !config.is_tls_server()) {
        draft.warn(
            draft.first_given({"ca", "capath", "pkcs12"}),
            "any holder of a certificate from this authority may pose as the server; add remote-cert-tls server");
    }
    if (tls.min_version > tls.max_version) {
        throw draft.error("tls-version-max", "it is below tls-version-min, which is 1.2 by default",
                          "change one of the two");
    }
}

void load_wrapping(Draft& draft, InputReader& reader, WrappingConfig& wrapping) {
    if (wrapping.tls_auth && wrapping.tls_crypt) {
        throw ConfigError{wrapping.tls_crypt->where, "tls-auth is given too", "keep the one that the other end uses"};
    }
    if (wrapping.tls_crypt_v2 && (wrapping.tls_auth || wrapping.tls_crypt) && !draft.config.is_tls_server()) {
        throw ConfigError{wrapping.tls_crypt_v2->where, "tls-auth or tls-crypt is given too",
                          "a client can use only one"};
    }
    if (wrapping.tls_auth && draft.config.data.digest == "none") {
        throw ConfigError{wrapping.tls_auth->where, "with `auth none` it would sign nothing",
                          "name a digest, or use tls-crypt"};
    }
    reader.load_secret(wrapping.tls_auth);
    reader.load_secret(wrapping.tls_crypt);
    reader.load_secret(wrapping.tls_crypt_v2);
}

void load_ca_directory(Draft& draft, InputReader& reader) {
    TlsConfig& tls = draft.config.tls;
    const std::string where = draft.where("capath");
    tls.ca_directory = draft.absolute(tls.ca_directory);
    const std::vector<std::string> names = reader.list(tls.ca_directory, where);
    for (const std::string& path : authority_files(tls.ca_directory, names)) {
        reader.load_key(tls.settings.capath.emplace_back(crypto::InputFile{where, path}));
    }
    for (const std::string& path : revocation_files(tls.ca_directory, names)) {
        reader.load_key(tls.settings.revocations.lists.emplace_back(crypto::InputFile{where, path}));
    }
    if (tls.settings.capath.empty() && !tls.settings.ca) {
        throw draft.error("capath", fmt::format("'{}' holds no file named HASH.0", tls.ca_directory),
                          "put the authorities' certificates there, and run `openssl rehash` on it");
    }
}

void load_revocations(Draft& draft, InputReader& reader, crypto::InputFile crl) {
    TlsConfig& tls = draft.config.tls;
    if (!crl.path.empty() && crl.path != inline_marker) crl.path = draft.within_chroot(crl.path);
    tls.crl_path = crl.path;
    if (tls.crl_is_directory) {
        tls.settings.revocations.serials = reader.list(crl.path, crl.where);
    } else {
        reader.load_key(crl);
        tls.settings.revocations.lists.push_back(std::move(crl));
    }
}

void load_certificates(Draft& draft, InputReader& reader) {
    crypto::TlsSettings& tls = draft.config.tls.settings;
    if (tls.dh && !draft.config.is_tls_server()) {
        tls.dh.reset();
        draft.note("dh", "ignored: only a server uses it");
    }
    for (auto* file : {&tls.ca, &tls.cert, &tls.extra_certs, &tls.dh}) reader.load_key(*file);
    for (auto* file : {&tls.key, &tls.pkcs12}) reader.load_secret(*file);
    if (!draft.config.tls.ca_directory.empty()) reader.attempt([&] { load_ca_directory(draft, reader); });
    if (draft.crl) reader.attempt([&] { load_revocations(draft, reader, std::move(*draft.crl)); });
    if (draft.passphrase_file) reader.attempt([&] { tls.passphrase = reader.load_password(*draft.passphrase_file); });
    for (WrappingConfig& wrapping : draft.config.tls.wrappings)
        reader.attempt([&] { load_wrapping(draft, reader, wrapping); });
    if (!takes_client_keys(draft.config))
        draft.ignore({"tls-crypt-v2-max-age"}, "only a server with tls-crypt-v2 uses it");
}

void collect_peer_info(Config& config) {
    for (const auto& [name, value] : config.scripts.environment) {
        const bool private_detail = name.starts_with("UV_") || name == "IV_PLAT_VER" || name == "IV_HWADDR";
        const bool is_claim = name == "IV_VPN_NAME" && config.claims_name();
        if (name == "IV_GUI_VER" || name == "IV_SSO" || is_claim || (private_detail && config.tls.push_peer_info)) {
            config.tls.peer_info.emplace_back(name, value);
        }
    }
}

}  // namespace

bool takes_client_keys(const Config& config) {
    const auto is_v2 = [](const WrappingConfig& wrapping) { return wrapping.tls_crypt_v2.has_value(); };
    return config.is_tls_server() && std::ranges::any_of(config.tls.wrappings, is_v2);
}

void resolve_identity(Draft& draft, InputReader& reader) {
    Config& config = draft.config;
    config.tls.settings.role = config.is_tls_server() ? crypto::TlsRole::server : crypto::TlsRole::client;
    if (config.mode == Mode::tls) {
        reader.attempt([&] { check_peer_verification(draft); });
        if (!reader.attempt([&] { resolve_external_key(draft); })) return;  // a URI may be left where a file should be
        reader.attempt([&] { check_own_identity(draft); });
        load_certificates(draft, reader);
    }
    reader.load_secret(config.data.secret);
    if (config.server.tokens) {
        config.server.tokens->secret = std::move(draft.server.token_secret);
        reader.load_secret(config.server.tokens->secret);
    }

    if (config.is_tls_server()) config.credentials = {};
    if (config.credentials.use_password && draft.login_file)
        config.credentials.login = reader.load_login(*draft.login_file);
    if (config.credentials.static_challenge && !config.credentials.use_password) {
        throw draft.error("static-challenge", "the code goes with a password", "add auth-user-pass");
    }
    collect_peer_info(config);
}

}  // namespace vpn::options
