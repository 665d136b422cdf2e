#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/config/config.hpp"
#include "crypto/secret.hpp"

namespace vpn {

namespace crypto {
class TlsContext;
}

/// The keys that protect the control channel.
struct WrapKeys {
    enum class Kind : std::uint8_t { none, tls_auth, tls_crypt };

    /// A tls-crypt-v2 client and both ends of psk mode have tls_crypt. The digest of tls_auth is DataConfig::digest.
    Kind kind = Kind::none;
    crypto::GuardedKey key;
    KeyDirection direction = KeyDirection::none;  ///< for tls_crypt: normal on the TLS server, inverse on the client
    Buffer wrapped_client_key;                    ///< a tls-crypt-v2 client's WKc; else empty
    /// A tls-crypt-v2 server's key, in slot 0. With it, Kind::none means that only such clients are served.
    crypto::GuardedKey v2_server_key;
};

struct Keys {
    std::shared_ptr<crypto::TlsContext> tls;  ///< null in static-key mode
    crypto::GuardedKey static_key;            ///< the --secret file, in both of its modes
    /// Indexed by LinkConfig::wrapping. In static-key mode it holds what a TLS server in psk mode would use,
    /// so that a peer in the other mode can be recognised.
    std::vector<WrapKeys> wrappings;
    crypto::GuardedKey token_secret;  ///< in slot 0; null unless auth-gen-token-secret names one

    [[nodiscard]] const WrapKeys& wrapping(const LinkConfig& link) const { return wrappings.at(link.wrapping); }
};

/// Parses and checks every key, certificate and CRL. Throws ConfigError or crypto::PassphraseError.
Keys load_keys(const Config& config, std::optional<std::string_view> passphrase = std::nullopt,
               const FaultHandler& on_fault = {});

/// With the PEM certificate that the holder of an external key has given.
Config with_certificate(Config config, std::string_view certificate);

// Of the files in a `capath`, only those that `openssl rehash` names count. Each function takes the folder's sorted
// names, and gives paths.

/// HASH.0, HASH.1 and so on, up to the first gap.
std::vector<std::string> authority_files(const std::string& folder, const std::vector<std::string>& names);
/// HASH.rN.
std::vector<std::string> revocation_files(const std::string& folder, const std::vector<std::string>& names);

}  // namespace vpn
