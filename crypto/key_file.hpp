#pragma once

#include <optional>

#include "core/base/time.hpp"
#include "crypto/input_file.hpp"
#include "crypto/secret.hpp"

/// OpenVPN's own key files. The parsers skip surrounding text, take any line ends and indentation, and throw a
/// ConfigError that never quotes the content. The generators return the text of a file.
namespace vpn::crypto {

/// For secret, tls-auth and tls-crypt.
GuardedKey parse_static_key(const InputFile& file);
SecretText generate_static_key();

/// For auth-gen-token-secret. The key is slot 0.
GuardedKey parse_token_key(const InputFile& file);
SecretText generate_token_key();

/// A tls-crypt-v2 server's key, in slot 0.
GuardedKey parse_v2_server_key(const InputFile& file);
SecretText generate_v2_server_key();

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
