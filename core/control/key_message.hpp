#pragma once

#include <optional>
#include <string>

#include "core/config/model/login.hpp"
#include "core/control/packet.hpp"
#include "crypto/secret.hpp"

namespace vpn {

/// One end's share of the randomness behind keys that are not exported from TLS.
struct KeySource {
    crypto::SecretBuffer pre_master;  ///< the client's only
    std::array<std::uint8_t, 32> random1{};
    std::array<std::uint8_t, 32> random2{};

    static KeySource generate(bool as_client);
};

/// The first thing that each end says inside TLS ("key method 2").
struct KeyMessage {
    KeySource source;
    std::string options;
    Login login;
    std::string peer_info;

    static std::optional<KeyMessage> parse(Bytes record, bool from_client);
    [[nodiscard]] crypto::SecretBuffer serialize() const;
};

/// Data keys for peers that predate the TLS exporter.
crypto::KeyBlock derive_keys_by_prf(const KeySource& client, const KeySource& server, const SessionId& client_id,
                                    const SessionId& server_id);

}  // namespace vpn
