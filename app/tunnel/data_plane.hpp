#pragma once

#include <map>

#include "app/engine/engine.hpp"
#include "app/engine/port_share.hpp"
#include "app/tunnel/dialled_link.hpp"
#include "core/proxy/proxy.hpp"
#include "core/tunnel/tunnel.hpp"

namespace vpn::platform {
class Host;
}

namespace vpn::app {

/// The switchboard and the workers of one Tunnel, with the device and the links of every kind (UDP, TCP, either through
/// a proxy). It carries out that Tunnel's effects on them, and hands all that they have to say to `feed`.
class DataPlane {
public:
    DataPlane(asio::io_context& io, platform::Host& host, std::shared_ptr<const Config> config,
              std::function<void(const Input&)> feed);

    Switchboard& switchboard() { return switchboard_; }
    Engine& engine() { return engine_; }
    /// 0 without a device, and -1 if it is in another network namespace.
    [[nodiscard]] int device_index() const { return device_index_; }

    // These three throw Error.
    void bind(const effect::Bind& order);
    /// Returns its name.
    std::string open_device(const LinkSettings& settings);
    void close_device(bool hold);

    void listen(const effect::Listen& order,
                const std::function<bool(std::size_t listener, const Endpoint& caller)>& admits);
    void open_link(const effect::OpenLink& order);
    void cancel_link();
    void close_link(LinkId link);

    /// Logs what protects the traffic and which offloads are on, unless that is the same as last time.
    void announce(const std::string& cipher);
    /// Adds the offloads, and the drops outside the protocol.
    void complete(TunnelReport& report) const;

private:
    platform::Fd open_socket(Transport transport, const Endpoint& local);
    void note_caller(const Endpoint& source, const std::optional<Endpoint>& caller);
    LinkId add_udp(platform::Fd socket);
    void open_udp(const effect::OpenLink& order);
    void open_tcp(const effect::OpenLink& order);
    void finish_tcp(const effect::OpenLink& order, platform::Fd socket, const std::string& problem);

    asio::io_context& io_;
    platform::Host& host_;
    std::shared_ptr<const Config> config_;
    std::function<void(const Input&)> feed_;
    std::size_t threads_;
    Switchboard switchboard_;
    Engine engine_;

    int device_index_ = 0;
    std::map<std::size_t, std::vector<platform::Fd>> bound_;
    std::map<Endpoint, LinkId> fixed_ports_;  ///< UDP links that no other socket can take the place of
    std::map<LinkId, std::unique_ptr<SocksRelay>> relays_;
    std::unique_ptr<ProxyHandshake> proxy_;
    std::optional<TcpDial> tcp_;
    std::unique_ptr<PortShare> share_;
    std::string announced_;
};

}  // namespace vpn::app
