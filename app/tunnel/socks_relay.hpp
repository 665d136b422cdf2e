#pragma once

#include "app/engine/watch.hpp"
#include "app/engine/worker_thread.hpp"
#include "core/base/address.hpp"
#include "platform/fd.hpp"

namespace vpn::app {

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
