#pragma once

#include <functional>
#include <optional>
#include <string>

#include "app/engine/loop.hpp"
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

/// Carries a UDP link through a SOCKS5 proxy, on a thread of its own. The engine talks to it over loopback as if it
/// were the server, which keeps SOCKS headers out of the data path, at the price of speed on this rare kind of link.
class SocksRelay {
public:
    /// `control` is the TCP connection that keeps the proxy's relay alive, `outer` a UDP socket with which to reach
    /// that relay, and `header` what goes in front of each datagram. Throws Error.
    SocksRelay(platform::Fd control, platform::Fd outer, const Endpoint& relay, Buffer header);
    ~SocksRelay() { thread_.stop(); }

    /// The socket for the engine. Once.
    platform::Fd take_engine_socket() { return std::move(engine_socket_); }
    /// Where that socket is to send.
    [[nodiscard]] Endpoint entrance() const;

private:
    Watch::Next pass_outwards();
    Watch::Next pass_inwards();

    platform::Fd control_;
    platform::Fd outer_;
    platform::Fd inner_;
    platform::Fd engine_socket_;
    Buffer header_;
    Buffer datagram_;
    WorkerThread thread_{[](const std::exception_ptr&) {}, [] {}};  ///< its turns throw nothing
    std::optional<Watch> inner_watch_;
    std::optional<Watch> outer_watch_;
};

}  // namespace vpn::app
