#pragma once

#include <optional>

#include "core/base/time.hpp"
#include "crypto/input_file.hpp"
#include "crypto/secret.hpp"

/// OpenVPN's own key files. The parsers skip surrounding text, take any line ends and indentation, and throw a
/// ConfigError that never quotes the content. The generators return the text of a file.
namespace vpn::crypto {

enum class KeyKind : std::uint8_t {
    shared,     ///< for secret, tls-auth and tls-crypt
    token,      ///< for auth-gen-token-secret, in slot 0
    v2_server,  ///< a tls-crypt-v2 server's, in slot 0
};

GuardedKey parse_key(KeyKind kind, const InputFile& file);
SecretText generate_key(KeyKind kind);

struct V2ClientKey {
    GuardedKey key;  ///< Kc
    Buffer wrapped;  ///< WKc, which the client sends as it is
};
V2ClientKey parse_v2_client_key(const InputFile& file);
/// `metadata` comes from one of the next two functions.
SecretText generate_v2_client_key(const KeyBlock& server_key, Bytes metadata);
Buffer timestamp_metadata(UnixTime now);
/// Throws an Error if it is too long to wrap.
Buffer user_metadata(Bytes data);
/// Nothing unless that is what the metadata is.
std::optional<UnixTime> timestamp_in(Bytes metadata);

inline constexpr std::size_t max_wrapped_key_size = 1024;

struct UnwrappedKey {
    KeyBlock key;
    Buffer metadata;  ///< with its type byte
};
Buffer wrap_client_key(const KeyBlock& server_key, const KeyBlock& client_key, Bytes metadata);
/// The WKc at the end of a packet, by its length field. Empty if that length is impossible.
Bytes trailing_wrapped_key(Bytes packet);
/// Nothing unless `wrapped` is exactly one WKc made with this server key.
std::optional<UnwrappedKey> unwrap_client_key(const KeyBlock& server_key, Bytes wrapped);

}  // namespace vpn::crypto
