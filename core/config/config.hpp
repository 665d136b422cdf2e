#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/error.hpp"
#include "core/config/model/link.hpp"
#include "core/config/model/network.hpp"
#include "core/config/model/process.hpp"
#include "core/config/model/security.hpp"
#include "core/config/model/server.hpp"

namespace vpn {

/// Is given each fault after which checking can go on. Where there is none, the first fault is thrown.
using FaultHandler = std::function<void(const Error&)>;

/// Whether the step succeeded.
template <typename Step>
bool attempt(const FaultHandler& on_fault, const Step& step) {
    try {
        step();
        return true;
    } catch (const Error& error) {
        if (!on_fault) throw;
        on_fault(error);
        return false;
    }
}

/// How keys are agreed.
enum class Mode : std::uint8_t {
    static_key,  ///< OpenVPN's classic --secret
    psk,         ///< --secret with forward secrecy: TLS 1.3 with a pre-shared key
    tls,         ///< certificates
};

enum class Role : std::uint8_t {
    client,       ///< TLS client that pulls its options
    server,       ///< TLS server of many clients
    p2p_client,   ///< TLS client that pulls nothing
    p2p_server,   ///< TLS server of one peer
    static_peer,  ///< either end of a classic static-key tunnel
};

/// A period of zero switches its timer off.
struct LivenessConfig {
    Seconds ping{0};
    Seconds ping_timeout{0};            ///< ping-restart or ping-exit
    bool exit_on_ping_timeout = false;  ///< it was ping-exit
    bool timer_needs_peer = false;      ///< ping-timer-rem: the timeout runs only once the peer's address is known
    Seconds inactive{0};                ///< end the session when no more than `inactive_bytes` pass in this time
    std::uint64_t inactive_bytes = 0;
    Seconds session_timeout{0};  ///< end the session at this age
};

/// What only a server's push can set.
struct PushedConfig {
    std::optional<std::uint32_t> peer_id;
    std::string cipher;              ///< empty, or one of data.ciphers
    bool key_exporter = false;       ///< tls-ekm, in either spelling
    bool control_exit = false;       ///< cc-exit
    bool dynamic_tls_crypt = false;  ///< dyn-tls-crypt
    bool epoch_format = false;       ///< aead-epoch
    bool line_reports = false;       ///< vpn-line
};

/// Everything the flags and files say, with defaults applied and checked for consistency. Every path is absolute.
struct Config {
    Mode mode = Mode::tls;
    Role role = Role::client;

    /// Exactly one of these two is empty: an end either dials or listens.
    std::vector<ConnectionConfig> connections;
    std::vector<ListenerConfig> listeners;
    /// The listeners' settings, or those of the first connection; see select_connection().
    LinkConfig link;
    DialConfig dial;
    SocketConfig socket;

    DeviceConfig device;
    RoutingConfig routing;
    DnsConfig dns;

    TlsConfig tls;
    DataConfig data;
    CredentialsConfig credentials;
    LivenessConfig liveness;
    PullConfig pull;
    PushedConfig pushed;
    ServerConfig server;

    ScriptsConfig scripts;
    ProcessConfig process;
    LogConfig log;
    std::optional<ManagementConfig> management;
    std::vector<std::string> echoes;  ///< for a front end; with a push applied, only the pushed ones

    /// All that was said by each directive that a reload cannot change, so that a reload can tell.
    std::map<std::string, crypto::SecretText> fixed;

    std::string config_path;                ///< the first file named by --config; empty if there was none
    std::vector<std::string> files_read;    ///< every file that loading read, which a reload must be able to read again
    std::vector<std::string> secret_files;  ///< those of them that hold a private key or a password
    bool is_resolved = true;                ///< false if FileReader::on_fault was told of more than single lines
    std::map<std::string, std::string> folders;  ///< those that must exist, by where each was named
    std::vector<std::string> notes;              ///< whole sentences, to log once at the info level
    std::vector<std::string> warnings;           ///< likewise at the warning level: weak or risky settings

    [[nodiscard]] bool dials() const { return !connections.empty(); }
    /// Only a client of a shared key tells the server its host's name.
    [[nodiscard]] bool claims_name() const { return mode == Mode::psk && role == Role::client; }
    [[nodiscard]] bool is_tls_server() const { return role == Role::server || role == Role::p2p_server; }
};

/// How long a first answer is waited for, from that connection or from a caller.
Duration connect_timeout(const Config& config, std::optional<std::size_t> entry);

/// The configuration with `link` set to that of one of its connections.
Config select_connection(const Config& config, std::size_t index);

/// The name that a tunnel takes for this text: at most 32 letters, digits, dots, hyphens and underscores, since it goes
/// into the names of files and firewall tables. Empty only for an empty text.
std::string tunnel_name_for(std::string_view text);
/// "work" for /etc/vpn/work.ovpn, and empty for stdin.
std::string tunnel_name_for_file(std::string_view path);
/// Whether a user who types `word` means the tunnel of this name.
bool means_tunnel(std::string_view word, std::string_view name);

}  // namespace vpn
