#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "core/base/format.hpp"
#include "core/data/path.hpp"
#include "core/data/traffic.hpp"
#include "core/peering/peer_info.hpp"
#include "core/server/tokens.hpp"
#include "crypto/tls/identity.hpp"
#include "crypto/totp.hpp"

namespace vpn {

/// Never reused, so an answer that outlives its client finds nobody.
using ClientId = std::uint64_t;

/// What is known of a client; it fills in as the client is admitted. None of its text holds a control character.
struct ClientInfo {
    ClientId id = 0;
    Path path;
    Instant since{};
    crypto::PeerIdentity identity;
    std::string name;             ///< the common name, or under username-as-common-name the user's; may be empty
    std::string claimed_name;     ///< on a shared key, where it has no `name`; nothing may be granted by it
    std::string user;             ///< need not be UTF-8
    std::string first_user;       ///< what it logged in as, which override-username does not change
    std::uint32_t handshake = 0;  ///< the number of its latest
    std::string session_id;       ///< under auth-gen-token or totp
    PeerInfo peer_info;
    std::optional<crypto::TotpSecret> totp;  ///< as its file had it when it logged in
    bool has_login_directives = false;       ///< management gave some with its first verdict

    std::string cipher;
    std::uint32_t peer_id = 0;
    std::optional<InterfaceAddress> ipv4;
    std::optional<InterfaceAddress> ipv6;

    [[nodiscard]] bool is_own_address(const Network& route) const {
        const auto is_of = [&](const auto& own) { return own && route == Network::host(own->local.address); };
        return is_of(ipv4) || is_of(ipv6);
    }
    [[nodiscard]] const std::string& shown_name() const { return name.empty() ? claimed_name : name; }
    /// For log lines: "alice (192.0.2.7:40112)".
    [[nodiscard]] std::string label() const {
        return shown_name().empty() ? path.remote.to_string() : fmt::format("{} ({})", shown_name(), path.remote);
    }
};

/// What a Server tells its owner. The first five are questions, asked in this order of each client that gets that
/// far. The owner may answer at once or later: only that client waits, and only until its handshake's deadline.
namespace server {

using Client = std::shared_ptr<const ClientInfo>;

/// Of a tls-crypt-v2 client, if a script judges those, before any of its TLS is read. Answer with Server::answer_key().
struct CheckClientKey {
    Client client;
    Buffer metadata;  ///< its type, then its bytes
};
/// At each handshake. Answer with Server::answer_identity(), perhaps after Server::answer_pending().
struct CheckIdentity {
    Client client;
    std::optional<crypto::SecretText> password;  ///< absent if there is none to check, as when a token vouches
    std::optional<Tokens::Judgement> token;      ///< under auth-gen-token or totp
    std::optional<crypto::SecretText> code;      ///< under totp, unless a token vouches
};
/// Answer with Server::answer_settings(). A point-to-point server does not ask this, nor the next two.
struct FindSettings {
    Client client;
};
/// The client has its addresses. Answer with Server::answer_connect(); until then, answer_settings() may change them.
struct Connect {
    Client client;
};
/// Answer with Server::answer_routes(). It comes again when update_settings() changes a client's networks.
struct ApproveRoutes {
    Client client;
    std::vector<Network> routes;
};

/// To the question of a pending login, once each time that it is put.
struct Responded {
    Client client;
    crypto::SecretText response;
};
/// The client carries traffic.
struct Joined {
    Client client;
};
struct MacLearnt {
    Client client;
    std::string address;
};
/// Of a client that got as far as FindSettings, or joined point to point.
struct Left {
    Client client;
    Traffic traffic;
    std::string reason;
    bool ends_tunnel = false;  ///< point to point: ping-exit, inactive or session-timeout
};
/// The last news of every client that was asked about. Its open question needs no answer.
struct Gone {
    Client client;
};
using Event = std::variant<CheckClientKey, CheckIdentity, FindSettings, Connect, ApproveRoutes, Responded, Joined,
                           MacLearnt, Left, Gone>;

}  // namespace server
}  // namespace vpn
