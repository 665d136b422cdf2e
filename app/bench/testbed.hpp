#pragma once

#include <optional>

#include "app/bench/traffic.hpp"
#include "app/bench/tunnel_process.hpp"

namespace vpn::app::bench {

/// The hosts, links and tunnel for one case, which leave no trace. Throws Error if any cannot be had.
class Testbed {
public:
    explicit Testbed(const Case& what);

    /// A new connection from the client to the case's target.
    [[nodiscard]] SocketPair connect() const;

private:
    void add_host_beyond(bool needs_route_back);
    void start_tunnel(const Case& what);

    platform::NetworkNamespace server_;
    platform::NetworkNamespace client_;
    std::optional<platform::NetworkNamespace> beyond_;
    std::optional<TunnelProcess> server_end_;
    std::optional<TunnelProcess> client_end_;
    IpAddress target_;
};

}  // namespace vpn::app::bench
