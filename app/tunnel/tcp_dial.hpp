#pragma once

#include <functional>
#include <optional>
#include <string>

#include "app/engine/watch.hpp"
#include "core/base/address.hpp"
#include "platform/fd.hpp"

namespace vpn {
class ProxyHandshake;
}

namespace vpn::app {

/// One TCP connection being made, and with a proxy, negotiated. Destroying it abandons the attempt.
class TcpDial {
public:
    /// Gets the connected socket, or else the problem, which for a proxy's refusal is the handshake's.
    /// It is called once, from the loop, and may destroy the TcpDial.
    using Handler = std::function<void(platform::Fd socket, const std::string& problem)>;

    /// `proxy` may be null; otherwise it must outlive this.
    TcpDial(asio::io_context& io, platform::Fd socket, const Endpoint& remote, ProxyHandshake* proxy, Handler handler);

private:
    void handle_connected();
    Watch::Next read_reply();
    void negotiate();
    void fail(int error);
    void finish(const std::string& problem);

    platform::Fd socket_;
    ProxyHandshake* proxy_;
    Handler handler_;
    int connect_error_ = 0;
    bool connected_ = false;
    std::optional<Watch> watch_;
};

}  // namespace vpn::app
