#include "core/config/keys.hpp"

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "crypto/kdf.hpp"
#include "crypto/key_file.hpp"
#include "crypto/tls/context.hpp"

namespace vpn {
namespace {

KeyDirection tls_crypt_direction(bool is_server) {
    return is_server ? KeyDirection::normal : KeyDirection::inverse;
}

WrapKeys wrap_keys_from(const WrappingConfig& files, bool is_server) {
    WrapKeys keys;
    if (files.tls_auth)
        keys = {WrapKeys::Kind::tls_auth, crypto::parse_key(crypto::KeyKind::shared, *files.tls_auth), files.direction};
    if (files.tls_crypt) {
        keys = {WrapKeys::Kind::tls_crypt, crypto::parse_key(crypto::KeyKind::shared, *files.tls_crypt),
                tls_crypt_direction(is_server)};
    }
    if (files.tls_crypt_v2 && is_server) {
        keys.v2_server_key = crypto::parse_key(crypto::KeyKind::v2_server, *files.tls_crypt_v2);
    } else if (files.tls_crypt_v2) {
        crypto::V2ClientKey client = crypto::parse_v2_client_key(*files.tls_crypt_v2);
        keys = {WrapKeys::Kind::tls_crypt, std::move(client.key), tls_crypt_direction(false),
                std::move(client.wrapped)};
    }
    return keys;
}

bool is_name_hash(std::string_view text) {
    return text.size() == 8 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace

Keys load_keys(const Config& config, std::optional<std::string_view> passphrase, const FaultHandler& on_fault) {
    Keys keys;
    crypto::TlsSettings settings = config.tls.settings;
    if (config.data.secret) {
        keys.static_key = crypto::parse_key(crypto::KeyKind::shared, *config.data.secret);
        const KeyDirection direction = tls_crypt_direction(config.is_tls_server() || config.mode == Mode::static_key);
        keys.wrappings.assign(config.tls.wrappings.size(),
                              {WrapKeys::Kind::tls_crypt, crypto::derive_psk_wrap_key(*keys.static_key), direction});
        settings.psk = crypto::derive_psk(*keys.static_key);
    } else {
        for (const WrappingConfig& files : config.tls.wrappings) {
            attempt(on_fault, [&] { keys.wrappings.push_back(wrap_keys_from(files, config.is_tls_server())); });
        }
    }
    if (config.server.tokens && config.server.tokens->secret) {
        attempt(on_fault,
                [&] { keys.token_secret = crypto::parse_key(crypto::KeyKind::token, *config.server.tokens->secret); });
    }
    // This comes last, so that a PassphraseError means that all else is sound.
    if (passphrase) settings.passphrase = crypto::SecretText{*passphrase};
    if (config.mode != Mode::static_key) keys.tls = std::make_shared<crypto::TlsContext>(settings);
    return keys;
}

Config with_certificate(Config config, std::string_view certificate) {
    const std::optional<ExternalKeyConfig>& key = config.tls.external_key;
    if (!key || !key->gives_certificate) return config;
    crypto::TlsSettings& settings = config.tls.settings;
    settings.cert = {settings.external_key.value().where, key->certificate.empty() ? key->uri : key->certificate,
                     crypto::SecretText{certificate}};
    return config;
}

std::vector<std::string> authority_files(const std::string& folder, const std::vector<std::string>& names) {
    std::vector<std::string> paths;
    for (const std::string& first : names) {
        const auto [hash, ending] = cut(first, '.');
        if (!is_name_hash(hash) || ending != "0") continue;
        for (int number = 0; std::ranges::binary_search(names, fmt::format("{}.{}", hash, number)); ++number) {
            paths.push_back(fmt::format("{}/{}.{}", folder, hash, number));
        }
    }
    return paths;
}

std::vector<std::string> revocation_files(const std::string& folder, const std::vector<std::string>& names) {
    std::vector<std::string> paths;
    for (const std::string& name : names) {
        const auto [hash, ending] = cut(name, '.');
        if (is_name_hash(hash) && ending.starts_with('r') && parse_number<unsigned>(ending.substr(1))) {
            paths.push_back(fmt::format("{}/{}", folder, name));
        }
    }
    return paths;
}

}  // namespace vpn
