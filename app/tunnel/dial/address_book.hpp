#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/config/config.hpp"
#include "platform/host/settings.hpp"

namespace asio {
class io_context;
}

namespace vpn::app {

inline const std::string& first_hop_name(const ConnectionConfig& connection) {
    return connection.proxy ? connection.proxy->host : connection.host;
}

inline bool wants_random_label(const Config& config, const ConnectionConfig& connection) {
    return config.dial.random_hostname && !connection.proxy;
}

/// How long the kill switch waits for names, which will not resolve behind it, and how often it looks meanwhile.
inline constexpr Duration look_ahead_patience = 3s;
inline constexpr Duration look_ahead_poll = 10ms;

struct Resolution {
    std::vector<IpAddress> addresses;  ///< best first
    std::string problem;               ///< why there are none
};

/// Blocks for as long as the resolver takes.
Resolution resolve_name(const std::string& name, std::optional<Family> family = std::nullopt);
/// The addresses of the remotes and proxies that `config` names, for a time when DNS will be out of reach. Blocks.
std::vector<platform::KnownServer> resolve_servers(const Config& config);
/// The address to bind to for `local HOST`, with port 0. Blocks. Throws Error.
Endpoint resolve_local(const std::string& host, std::optional<Family> family);
/// The interface that "fe80::1%eth0" names, or 0.
std::uint32_t scope_of(std::string_view host);

/// The addresses of the servers' names. It keeps the last good answer for each, because when they are needed again
/// DNS often lies behind the dead tunnel or the kill switch.
class AddressBook {
public:
    struct Query {
        std::string name;
        bool random_label = false;  ///< remote-random-hostname
        bool urgent = true;         ///< else it waits until nothing else is being looked up
        /// Called from the loop. The problem is empty if addresses() is now fresh.
        std::function<void(const std::string& problem)> done;
    };

    explicit AddressBook(asio::io_context& io);
    ~AddressBook();

    static bool is_literal(std::string_view host);
    /// An address stands for itself.
    [[nodiscard]] std::vector<IpAddress> addresses(const std::string& host) const;
    [[nodiscard]] std::vector<platform::KnownServer> everything() const;
    void remember(const std::vector<platform::KnownServer>& servers);
    /// Takes the place of a query for the same name that has not started yet.
    void look_up(Query query);
    /// Looks up, one at a time, the remotes and proxies of `config` other than `except`.
    void look_ahead(const Config& config, std::string_view except = {});
    [[nodiscard]] bool is_idle() const { return running_ == 0; }

private:
    struct Mailbox;

    void start_queries();
    void start(Query query);
    void finish(const Query& query, const Resolution& resolution);

    std::shared_ptr<Mailbox> mailbox_;
    std::map<std::string, std::vector<IpAddress>> known_;
    std::deque<Query> waiting_;
    int running_ = 0;
};

}  // namespace vpn::app
