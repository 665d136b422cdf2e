#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/address.hpp"
#include "core/base/time.hpp"

namespace vpn {
struct Config;
struct DevicePlan;
struct TunnelReport;
}  // namespace vpn

namespace vpn::doctor {

/// What is examined: all that a profile or a running tunnel wants of the host, and what such a tunnel knows of itself.
struct Subject {
    std::string name;
    std::string profile;  ///< its file, if it has one
    bool is_server = false;
    bool dials = false;
    bool is_tls_client = false;  ///< so its peer cannot but answer a check of the path
    bool spurns_offloads = false;
    std::vector<std::pair<Transport, Endpoint>> ports;  ///< on which it listens; the address gives the family
    std::optional<std::vector<std::string>> certificate_warnings;  ///< nothing if no certificate has been read

    std::string device;  ///< empty if a running tunnel has none in this network namespace
    int mtu = 0;
    std::optional<IpAddress> far_end;  ///< the peer's address inside the tunnel
    std::vector<Network> routes;       ///< into the tunnel, unless somebody else is to bring them into force
    std::vector<Network> bypassed;
    bool is_full = false;
    bool lets_queries_out = false;       ///< although it is full
    std::vector<Endpoint> name_servers;  ///< its own
    std::string own_domain;              ///< one of those that they are for, unless they are for every name
    bool encrypts_queries = false;

    bool masquerades = false;
    std::vector<Network> forwarded;         ///< the host must pass on what is for these, or with `nat` from them
    std::optional<IpAddress> serves_names;  ///< at this address
    bool relays_all_names = false;          ///< of its clients, to the host's resolvers

    std::string state;  ///< as `vpn status` shows it; empty for a profile
    std::string reason;
    std::string peer;
    bool over_tcp = false;
    bool is_path_checked = false;
    std::vector<std::string> offloads;
    std::optional<UnixTime> peer_clock_lead;
    std::uint64_t packets_in = 0;
    std::size_t path_mtu = 0;
    std::size_t clients = 0;
    std::optional<double> loss;  ///< that its traffic has met; on a server, that of the worst line
    std::string refusal;         ///< of a login, if there has just been one

    [[nodiscard]] bool is_running() const { return !state.empty(); }
    [[nodiscard]] bool is_connected() const { return state == "connected"; }

    void take(const Config& config, const DevicePlan& plan);
    void take(const TunnelReport& report, UnixTime now);

    /// For the control socket.
    [[nodiscard]] std::string serialize() const;
    /// The text comes from a process that reads the network. Throws Error.
    static Subject parse(const std::string& text);
};

}  // namespace vpn::doctor
