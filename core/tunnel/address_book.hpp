#pragma once

#include <deque>

#include "core/tunnel/desk.hpp"

namespace vpn {

/// How long the kill switch waits for names, which the host's resolver cannot find behind it.
inline constexpr Duration look_ahead_patience = 3s;

inline const std::string& first_hop_name(const ConnectionConfig& connection) {
    return connection.proxy ? connection.proxy->host : connection.host;
}

/// "fe80::1%eth0" is one too.
std::optional<IpAddress> literal_address(std::string_view host);

/// The addresses of the servers' names. It keeps the last good answer for each, because when they are needed again
/// DNS often lies behind the dead tunnel or the kill switch.
class AddressBook {
public:
    struct Query {
        std::string name;
        bool random_label = false;  ///< remote-random-hostname
        bool urgent = true;         ///< else it waits until nothing else is being looked up
        /// The problem is empty if addresses() is now fresh.
        std::function<void(const std::string& problem)> done;
    };

    explicit AddressBook(Desk& desk) : desk_{desk} {}

    /// One for each name that a connection of `config` starts at.
    static std::vector<Query> queries_ahead(const Config& config);

    /// An address stands for itself.
    [[nodiscard]] std::vector<IpAddress> addresses(const std::string& host) const;
    [[nodiscard]] std::vector<KnownServer> everything() const;
    /// With the interface that `host` names after a %, if it does.
    [[nodiscard]] Endpoint endpoint(const IpAddress& address, std::uint16_t port, std::string_view host) const;
    /// Where to bind for `local HOST`, which has been looked up. Throws Error.
    [[nodiscard]] Endpoint local_endpoint(const std::string& host, std::uint16_t port,
                                          std::optional<Family> family) const;

    /// Takes the place of a query for the same name that has not started yet. Does nothing for an address.
    void look_up(Query query);
    /// Asks around the tunnel, at once.
    void look_around(const Query& query) { ask(query, true); }
    /// Looks up, one at a time, the remotes and proxies of `config` other than `except`.
    void look_ahead(const Config& config, std::string_view except = {});
    [[nodiscard]] bool is_idle() const { return running_ == 0; }

private:
    void start_queries();
    void ask(const Query& query, bool around);

    Desk& desk_;
    std::deque<Query> waiting_;
    int running_ = 0;
};

}  // namespace vpn
