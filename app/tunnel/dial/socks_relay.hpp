#pragma once

#include "app/engine/watch.hpp"
#include "core/base/address.hpp"
#include "platform/fd.hpp"

namespace vpn::app {

/// Carries a UDP link through a SOCKS5 proxy. The engine talks to it over loopback as if it were the server, which
/// keeps SOCKS headers out of the data path, at the price of speed on this rare kind of link.
class SocksRelay {
public:
    /// `control` is the TCP connection that keeps the proxy's relay alive, `outer` a UDP socket with which to reach
    /// that relay, and `header` what goes in front of each datagram. Throws Error.
    SocksRelay(asio::io_context& io, platform::Fd control, platform::Fd outer, const Endpoint& relay, Buffer header);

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
    Watch inner_watch_;
    Watch outer_watch_;
};

}  // namespace vpn::app
