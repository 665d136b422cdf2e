#pragma once

#include <map>

#include "app/engine/listener.hpp"
#include "app/names/name_connection.hpp"
#include "core/server/directory.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app {

struct NameLimits {
    std::size_t queries = 512;
    std::size_t queries_per_address = 64;
    std::size_t connections = 64;
    std::size_t connections_per_address = 8;
    NamePatience patience;
    Duration idle = 10s;    ///< of a TCP connection
    Duration refresh = 5s;  ///< of the list of servers
};

/// Answers a server's clients by passing their DNS queries to the host's own name servers, each through a NameExchange.
/// Under `name-server` the Directory sees each query first. Only lookups are passed on, and no answer is kept. Beyond a
/// limit, a query is dropped, so that the client asks again, and a connection is closed. But when all places
/// are taken, the client that has the most gives one up to a client that has fewer.
class NameForwarder {
public:
    using Consult = std::function<Directory::Outcome(Bytes query, const IpAddress& asker)>;
    /// Tells clients apart, since one may have many addresses.
    using FindClient = std::function<std::uint64_t(const IpAddress& asker)>;
    using Asker = std::pair<std::uint64_t, IpAddress>;

    /// `udp` is bound and `tcp` listens, both non-blocking. `upstream` gives the host's name servers as they are now
    /// (with ports). While it throws Error, the last list stays in use.
    NameForwarder(asio::io_context& io, platform::Fd udp, platform::Fd tcp,
                  std::function<std::vector<Endpoint>()> upstream, FindClient find_client, NameLimits limits = {},
                  Consult consult = {});

private:
    Watch::Next read_query();
    [[nodiscard]] Directory::Outcome judge(Bytes query, const IpAddress& asker) const;
    void handle_query(Bytes query, const platform::SocketAddress& client);
    void reply(Bytes answer, const platform::SocketAddress& client);
    void handle_connection(platform::Fd socket);
    void pass_on(std::optional<NameExchange>& exchange, Bytes query, Directory::Upstream upstream, Transport transport,
                 NameConnection::Reply done);
    const std::vector<Endpoint>& servers();
    platform::Fd open_socket(Family family, int type);

    asio::io_context& io_;
    platform::Fd udp_;
    std::function<std::vector<Endpoint>()> upstream_;
    FindClient find_client_;
    NameLimits limits_;
    Consult consult_;
    Throttle refresh_;
    std::vector<Endpoint> servers_;
    // Empty at first, because each is told its own place when it is made.
    std::multimap<Asker, std::optional<NameExchange>> queries_;
    std::multimap<Asker, std::optional<NameConnection>> connections_;
    Watch watch_;
    std::optional<Listener> listener_;
};

}  // namespace vpn::app
