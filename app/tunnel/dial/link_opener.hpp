#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "app/engine/timer.hpp"
#include "app/tunnel/context.hpp"
#include "app/tunnel/dial/socks_relay.hpp"
#include "app/tunnel/dial/tcp_dial.hpp"
#include "core/data/path.hpp"
#include "core/proxy/proxy_handshake.hpp"

namespace vpn::app {

class Engine;

/// Where one attempt goes.
struct Destination {
    std::size_t entry = 0;  ///< in Config::connections
    Endpoint first_hop;     ///< the peer, or the proxy in front of it
};

/// Opens links of every kind (UDP, TCP, either through a proxy), one at a time, and gives them to the engine.
class LinkOpener {
public:
    /// Either may be called before open() returns.
    struct Handlers {
        std::function<void(const Path&)> opened;
        std::function<void(const std::string& problem)> failed;
    };

    LinkOpener(TunnelContext& context, Engine& engine, Handlers handlers);

    /// Replaces any attempt. What no further try can mend, such as a port in use, is thrown as an Error.
    void open(const Destination& destination);
    void cancel();
    void close(LinkId link);
    /// Whether the attempt is waiting for the user.
    [[nodiscard]] bool is_asking() const { return asking_; }
    /// What an open link was last opened for.
    [[nodiscard]] std::optional<Destination> destination_of(LinkId link) const;
    /// Whether the link is tied to a local address that the host no longer uses for its destination.
    [[nodiscard]] bool is_stranded(LinkId link) const;

private:
    struct Link {
        Destination destination;
        std::optional<Endpoint> fixed_port;  ///< UDP: bound there, so no other socket can take its place
        std::optional<IpAddress> source;     ///< of its TCP connection
        std::unique_ptr<SocksRelay> relay;
    };

    [[nodiscard]] const ConnectionConfig& connection() const;
    [[nodiscard]] std::string proxy_name() const;
    [[nodiscard]] Endpoint local_binding() const;
    platform::Fd open_socket(Transport transport, const Endpoint& local);
    [[nodiscard]] std::string routing_problem() const;
    [[nodiscard]] std::optional<LinkId> holder_of(const Endpoint& local) const;
    LinkId add_udp(platform::Fd socket);
    void open_first_hop();
    void open_udp(platform::Fd socket, const Endpoint& local);
    void open_tcp(platform::Fd socket);
    void start_proxy_handshake();
    void ask_proxy_login();
    void handle_connected(platform::Fd socket);
    void open_relay(platform::Fd control, Link link);
    void handle_failure(const std::string& problem);

    TunnelContext& context_;
    Engine& engine_;
    Handlers handlers_;
    std::map<LinkId, Link> links_;
    std::map<std::string, Login> proxy_logins_;  ///< by proxy_name(): those that are to be sent

    Destination destination_;
    std::unique_ptr<ProxyHandshake> proxy_;
    std::optional<TcpDial> tcp_;
    bool asking_ = false;
    bool has_bound_ = false;
    Timer time_limit_;
};

}  // namespace vpn::app
