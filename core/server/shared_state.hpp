#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "core/base/events.hpp"
#include "core/config/keys.hpp"
#include "core/data/switchboard.hpp"
#include "core/peering/peering.hpp"
#include "core/server/addressing.hpp"
#include "core/server/directory.hpp"
#include "core/server/events.hpp"
#include "core/status/report.hpp"

namespace vpn {

/// Gives the `totp` in the file of the client with this name. Throws Error if that cannot be told.
using FindTotp = std::function<std::optional<crypto::TotpSecret>(const std::string& name)>;

/// What all of a server's clients share.
struct ServerState {
    std::shared_ptr<const Config> config;
    std::shared_ptr<const Keys> keys;
    Switchboard& switchboard;
    Transmitter& transmitter;
    UnixTime unix_time_at_boot;
    Addressing addressing;
    Directory directory;
    std::optional<Tokens> tokens;
    FindTotp find_totp;
    EventQueue<server::Event> events;
    EventQueue<peering::Event> link_events;

    std::map<IpAddress, ClientId> address_holders;  ///< the latest, if several have one fixed address
    std::map<std::string, ClientId> claims;         ///< by ClientInfo::claimed_name
    std::set<std::uint32_t> peer_ids;               ///< those in use
    std::uint32_t next_peer_id = 0;
    /// The latest list of configured options to be pushed, kept so that clients with equal lists share one.
    std::shared_ptr<const std::vector<std::string>> latest_pushes;
    std::optional<IpAddress> name_server;  ///< our own
    FailedLogins failed_logins;

    [[nodiscard]] bool point_to_point() const { return config->role == Role::p2p_server; }
    [[nodiscard]] std::optional<ClientId> holder_of(const IpAddress& address) const {
        const auto found = address_holders.find(address);
        return found == address_holders.end() ? std::nullopt : std::optional{found->second};
    }
};

}  // namespace vpn
