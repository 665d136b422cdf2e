#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "app/engine/loop.hpp"
#include "core/base/address.hpp"
#include "core/base/bytes.hpp"
#include "platform/fd.hpp"

namespace vpn::app {

/// Keeps a TCP socket's buffers from growing to megabytes. A listener passes that on to the sockets it accepts.
void shrink_relay_buffers(int socket, int size = 64 * 1024);

/// Joins a client's TCP connection to the first server that accepts one, until both have finished sending, one fails,
/// or nothing moves for `idle`. It holds no bytes: what one side cannot take yet stays in the other's socket.
class TcpRelay {
public:
    /// `open_socket` gives a non-blocking TCP socket, or none. `done` is called from the loop, and must destroy this.
    /// `introduce` is told the source of the connection that a server has accepted, and gives the few bytes to send
    /// first.
    TcpRelay(asio::io_context& io, platform::Fd client, std::vector<Endpoint> servers,
             std::function<platform::Fd(Family)> open_socket, Duration patience_for_each, Duration idle,
             std::function<void()> done, std::function<Buffer(const Endpoint& source)> introduce = {});

private:
    struct Side {
        platform::Fd socket;
        std::optional<Watch> watch;
        bool ended = false;
    };

    void connect_next();
    bool connect_to(const Endpoint& server);
    void handle_connected();
    Watch::Next pass(Side& from, Side& to);
    Watch::Next end(Side& from, Side& to);
    Watch::Next finish();

    asio::io_context& io_;
    std::vector<Endpoint> servers_;
    std::size_t tried_ = 0;
    std::function<platform::Fd(Family)> open_socket_;
    Duration patience_for_each_;
    Duration idle_;
    std::function<void()> done_;
    std::function<Buffer(const Endpoint&)> introduce_;
    Side client_;
    Side server_;
    bool connected_ = false;
    Timer timer_;
};

}  // namespace vpn::app
