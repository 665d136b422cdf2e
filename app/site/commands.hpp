#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// The subcommands that make and manage a site folder. Each prints its result, or throws Error.
namespace vpn::app {

/// Call it before printing a key: the shell made the file in `>alice.ovpn` readable by all.
void keep_output_private();
void print_site_output(std::string_view text);

inline constexpr int default_client_days = 3 * 365;
inline constexpr int default_server_days = 10 * 365;

/// As typed; run_init checks them.
struct InitOptions {
    std::string dir;
    std::string host;                       ///< --host: the name or address that clients dial
    std::uint16_t port = 1194;              ///< --port
    std::string proto = "udp";              ///< --proto
    std::optional<std::uint16_t> tcp_port;  ///< --tcp-port, beside UDP
    std::vector<std::string> networks;      ///< --network CIDR, at most one for each family
    std::vector<std::string> routes;        ///< --route CIDR
    std::vector<std::string> dns;           ///< --dns ADDRESS
    bool full_tunnel = false;               ///< --full-tunnel, which implies --nat
    bool nat = false;                       ///< --nat
};
/// vpn init DIR --host HOST ... The folder must be new or empty, or left by an interrupted run. It becomes a site in
/// one last step, and a failure takes back what was written.
void run_init(const InitOptions& options);

/// What to change in a client's own file, as typed. What is not given stays as it is.
struct ClientOptions {
    std::optional<std::string> group;  ///< --group
    bool no_group = false;             ///< --no-group
    std::vector<std::string> subnets;  ///< --subnet CIDR, in place of all earlier ones
    bool no_subnets = false;           ///< --no-subnets
    bool totp = false;                 ///< --totp: a new secret
    bool no_totp = false;              ///< --no-totp

    friend bool operator==(const ClientOptions&, const ClientOptions&) = default;
};
/// vpn client set NAME [--dir DIR] ...
void run_client_set(const std::string& dir, const std::string& name, const ClientOptions& options);

/// vpn client add|renew NAME [--dir DIR] [--days N]. Both print the profile.
void run_client_add(const std::string& dir, const std::string& name, int days, ClientOptions options);
void run_client_renew(const std::string& dir, const std::string& name, int days);
/// vpn client show NAME [--dir DIR]. Prints the profile again.
void run_client_show(const std::string& dir, const std::string& name);
/// vpn client revoke NAME [--dir DIR] [--earlier]
void run_client_revoke(const std::string& dir, const std::string& name, bool only_earlier);
/// vpn client list [--dir DIR] [--json]
void run_client_list(const std::string& dir, bool json);

/// vpn server renew [--dir DIR] [--days N]
void run_server_renew(const std::string& dir, int days);
/// vpn server upgrade [--dir DIR] [--force]
void run_server_upgrade(const std::string& dir, bool force);

}  // namespace vpn::app
