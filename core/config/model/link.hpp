#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/address.hpp"
#include "core/base/time.hpp"
#include "core/config/model/login.hpp"
#include "core/data/peer_options.hpp"

namespace vpn {

inline constexpr std::uint16_t default_port = 1194;
inline constexpr int default_tun_mtu = 1500;

/// What may differ from one <connection> block to the next.
struct LinkConfig {
    int tun_mtu = default_tun_mtu;
    int tun_mtu_extra = 0;
    int announced_mtu = 0;  ///< 0: `tun_mtu`
    SizeLimit mssfix;
    SizeLimit fragment;
    bool may_float = false;
    /// explicit-exit-notify: 0 is off. On a server 2 sends clients to their next remote. Otherwise 0 on TCP.
    int exit_notify = 0;
    std::size_t wrapping = 0;  ///< an index into TlsConfig::wrappings and Keys::wrappings
};

struct ProxyConfig {
    enum class Kind : std::uint8_t { http, socks5 };
    /// When an HTTP proxy is sent the login.
    enum class Auth : std::uint8_t {
        none,
        basic,                   ///< at once
        on_demand,               ///< `auto`: after a 407, by the method that it names
        on_demand_no_cleartext,  ///< `auto-nct`: likewise, but never by Basic
    };

    Kind kind = Kind::http;
    std::string host;
    std::uint16_t port = 0;
    Auth auth = Auth::none;      ///< for SOCKS5: none, basic or on_demand
    std::optional<Login> login;  ///< ask for it if `auth` needs one and this is empty
    std::string http_version = "1.0";
    std::vector<std::pair<std::string, std::string>> headers;  ///< AGENT is here as User-Agent
};

struct LocalBinding {
    std::string host;  ///< a name or address; empty for any
    std::uint16_t port = 0;
};

/// One `remote`, merged with the settings that apply to it.
struct ConnectionConfig {
    std::string host;
    std::uint16_t port = default_port;
    Transport transport = Transport::udp;
    std::optional<Family> family;
    std::optional<LocalBinding> bind;
    std::optional<ProxyConfig> proxy;
    Seconds retry_delay{1};
    Seconds max_retry_delay{3};
    std::optional<Seconds> connect_timeout;  ///< unset: the dialer's choice
    LinkConfig link;
};

struct ListenerConfig {
    std::string host;  ///< a name or address; empty for all
    std::uint16_t port = default_port;
    Transport transport = Transport::udp;
    std::optional<Family> family;  ///< with no host, anything but v4 takes both families unless `ipv6_only`
    bool ipv6_only = false;
    std::vector<std::string> callers;  ///< TCP: the only hosts that may connect, if there are any

    friend bool operator==(const ListenerConfig&, const ListenerConfig&) = default;
};

struct DialConfig {
    enum class OnUsr1 : std::uint8_t { reconnect, reload, stop };

    bool shuffle = false;                  ///< remote-random
    bool random_hostname = false;          ///< put a random label in front of each name
    bool persist_remote_ip = false;        ///< reconnect to the address that last worked
    std::optional<Seconds> resolve_retry;  ///< how long to keep trying a name; unset is for ever
    int max_attempts = 0;                  ///< connect-retry-max, for each connection; 0 is no limit
    bool exit_on_tls_failure = false;      ///< tls-exit
    OnUsr1 on_usr1 = OnUsr1::reconnect;    ///< remap-usr1, which also covers restarts from within
};

struct SocketConfig {
    std::uint32_t mark = 0;   ///< SO_MARK; 0 is none
    std::string bind_device;  ///< SO_BINDTODEVICE

    friend bool operator==(const SocketConfig&, const SocketConfig&) = default;
};

}  // namespace vpn
