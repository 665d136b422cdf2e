#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/time.hpp"
#include "core/config/model/login.hpp"
#include "core/data/peer_options.hpp"
#include "crypto/tls/settings.hpp"

namespace vpn {

/// With `none`, slot 0 serves both ways. `normal` (0) sends with slot 0; `inverse` (1) sends with slot 1.
enum class KeyDirection : std::uint8_t { none, normal, inverse };

inline int send_slot(KeyDirection direction) {
    return direction == KeyDirection::inverse ? 1 : 0;
}
inline int receive_slot(KeyDirection direction) {
    return direction == KeyDirection::normal ? 1 : 0;
}

/// The files that protect the control channel. Only a server may have tls-crypt-v2 beside one of the others.
struct WrappingConfig {
    std::optional<crypto::InputFile> tls_auth;
    std::optional<crypto::InputFile> tls_crypt;
    std::optional<crypto::InputFile> tls_crypt_v2;
    KeyDirection direction = KeyDirection::none;
    bool force_cookie = false;  ///< a server turns away tls-crypt-v2 clients that cannot resend their key
};

/// The arguments of management-external-key.
struct FrontEndAbilities {
    bool raw = false;  ///< nopadding
    bool pkcs1 = false;
    bool pss = false;
    bool digest = false;  ///< it hashes the message itself

    friend bool operator==(const FrontEndAbilities&, const FrontEndAbilities&) = default;
};

/// Where a private key that cannot be read is: with a front end, or else on a card.
struct ExternalKeyConfig {
    std::optional<FrontEndAbilities> front_end;
    bool gives_certificate = false;
    std::string certificate;  ///< a front end's hint, or a URI; on a card, empty means the one with the key's id

    std::string uri;
    std::vector<std::string> modules;
    std::optional<Seconds> pin_life;
    bool pin_pad = false;

    friend bool operator==(const ExternalKeyConfig&, const ExternalKeyConfig&) = default;
};

struct TlsConfig {
    /// What load_keys() makes the TlsContext of. Its passphrase is that of the askpass file.
    crypto::TlsSettings settings;
    std::optional<ExternalKeyConfig> external_key;
    std::string crl_path;  ///< to watch; empty if there is no crl-verify, or it is inline
    bool crl_is_directory = false;
    std::string ca_directory;  ///< capath, to watch for CRLs

    std::vector<WrappingConfig> wrappings{1};  ///< see LinkConfig::wrapping
    int max_client_key_days = 0;               ///< tls-crypt-v2-max-age; 0 is no limit
    bool single_session = false;

    std::optional<Seconds> retransmit_timeout;  ///< tls-timeout; unset: by measured round trip
    Seconds handshake_window{60};
    Seconds transition_window{3600};
    int max_packet_size = 1250;  ///< of a control packet, with its outer headers

    Seconds renegotiate_after{3600};               ///< 0 is never
    std::optional<Seconds> renegotiate_after_min;  ///< unset: 90% of that on a server, else all of it
    std::uint64_t renegotiate_bytes = 0;
    std::uint64_t renegotiate_packets = 0;

    bool push_peer_info = false;
    std::vector<std::pair<std::string, std::string>> peer_info;  ///< the UV_* and IV_* variables to send
};

/// allow-compression. With `receive`, packets are decompressed but sent as they are.
enum class AllowCompression : std::uint8_t { no, receive, yes };

/// Cipher and digest names are in their canonical spelling, such as "AES-256-GCM", "SHA256" or "none".
struct DataConfig {
    std::optional<crypto::InputFile> secret;
    KeyDirection secret_direction = KeyDirection::none;

    std::vector<std::string> ciphers;  ///< to negotiate, best first; empty in static-key mode
    /// The cipher of static-key mode. Otherwise the one for a peer that negotiates none; it may then be empty.
    std::string cipher;
    std::string digest = "SHA1";

    Framing framing = Framing::none;
    bool migrate_compression = false;  ///< `compress migrate`
    AllowCompression allow_compression = AllowCompression::no;
    bool pass_tos = false;
    LineSettings line;
};

struct StaticChallenge {
    std::string prompt;
    bool echo = false;
    bool concatenate = false;  ///< append the answer to the password instead of using SCRV1
};

struct CredentialsConfig {
    enum class Retry : std::uint8_t { none, no_interaction, interact };

    bool use_password = false;   ///< auth-user-pass
    std::optional<Login> login;  ///< from its file; otherwise ask
    bool cache = true;           ///< false under auth-nocache
    Retry retry = Retry::none;
    std::optional<StaticChallenge> static_challenge;
    crypto::SecretText auth_token;
    std::string auth_token_user;  ///< decoded
};

}  // namespace vpn
