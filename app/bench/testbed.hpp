#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "app/bench/traffic.hpp"
#include "platform/net/namespaces.hpp"

namespace vpn::app::bench {

/// This program, running as one end of a tunnel in a namespace. A small parent of its own stops it and removes its
/// files when this object or this process goes, however that happens. Make it while there is only one thread.
class TunnelProcess {
public:
    /// `flags` are separated by spaces; --secret is added.
    TunnelProcess(const platform::NetworkNamespace& host, std::string_view flags, std::string_view key_file);
    ~TunnelProcess();

    /// Waits for a line of its log that contains `text`. Throws Error with its last line if it ends or takes too long.
    void wait_for(std::string_view text);

private:
    platform::Fd lifeline_;
    platform::Fd output_;
    std::string log_;
    pid_t guardian_ = 0;
};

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
