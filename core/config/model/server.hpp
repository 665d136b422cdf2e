#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/access/rule.hpp"
#include "core/base/address.hpp"
#include "core/base/time.hpp"
#include "crypto/input_file.hpp"

namespace vpn {

/// The addresses from `first` to `last`, both included. Under net30 they are handed out in blocks of four.
struct PoolConfig {
    IpAddress first;
    IpAddress last;
    int prefix = 0;  ///< to push with the address: IPv6, or IPv4 under `subnet` or on tap

    friend bool operator==(const PoolConfig&, const PoolConfig&) = default;
};

struct TokenConfig {
    Seconds lifetime{0};  ///< 0 is for ever
    Seconds renewal{0};   ///< 0: tied to reneg-sec
    bool external_auth = false;
    std::optional<crypto::InputFile> secret;  ///< unset: a random one for each run
};

struct RateLimitConfig {
    int count = 0;
    Seconds period{0};
};

struct PortShareConfig {
    std::string host;
    std::uint16_t port = 0;
    std::string caller_folder;  ///< empty for none
};

struct ServerConfig {
    std::optional<PortShareConfig> port_share;
    std::optional<PoolConfig> ipv4_pool;
    std::optional<PoolConfig> ipv6_pool;
    std::string pool_file;
    Seconds pool_file_interval{600};  ///< 0: read it, never write it

    /// For every client: the `push` lines and what `server`, `server-bridge` and `keepalive` expand to.
    /// None holds a comma or a control character.
    std::vector<std::string> pushes;

    std::vector<AccessRule> access;  ///< for every client

    std::string name_domain;              ///< of `name-server`, in lower case; empty without it
    std::vector<Network> named_networks;  ///< those whose reverse queries it answers

    std::string client_config_dir;
    bool require_client_config = false;  ///< ccd-exclusive
    bool client_to_client = false;
    bool duplicate_cn = false;
    std::size_t max_clients = 16384;
    std::size_t max_routes_per_client = 256;           ///< learnt addresses
    std::optional<RateLimitConfig> connect_limit;      ///< connect-freq: new sessions
    std::optional<RateLimitConfig> first_reply_limit;  ///< connect-freq-initial: replies to first packets
    bool username_as_common_name = false;
    bool password_optional = false;
    std::optional<TokenConfig> tokens;
};

}  // namespace vpn
