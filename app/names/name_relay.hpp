#pragma once

#include "app/names/name_exchange.hpp"

namespace vpn::app {

/// Keeps a TCP socket's buffers from growing to megabytes. A listener passes that on to the sockets it accepts.
void shrink_relay_buffers(int socket);

/// Joins a client's TCP connection to the first server that accepts one, until both have finished sending, one fails,
/// or nothing moves for `idle`. It holds no bytes: what one side cannot take yet stays in the other's socket.
class NameRelay {
public:
    /// `open_socket` gives a non-blocking TCP socket, or none. `done` is called from the loop, and must destroy this.
    NameRelay(asio::io_context& io, platform::Fd client, std::vector<Endpoint> servers,
              std::function<platform::Fd(Family)> open_socket, Duration patience_for_each, Duration idle,
              std::function<void()> done);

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
    Watch::Next finish();

    asio::io_context& io_;
    std::vector<Endpoint> servers_;
    std::size_t tried_ = 0;
    std::function<platform::Fd(Family)> open_socket_;
    Duration patience_for_each_;
    Duration idle_;
    std::function<void()> done_;
    Side client_;
    Side server_;
    bool connected_ = false;
    Timer timer_;
};

}  // namespace vpn::app
