#include "app/engine/tcp_relay.hpp"

#include <netinet/tcp.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "platform/socket_address.hpp"

namespace vpn::app {

void shrink_relay_buffers(int socket, int size) {
    for (const int option : {SO_RCVBUF, SO_SNDBUF}) ::setsockopt(socket, SOL_SOCKET, option, &size, sizeof size);
}

TcpRelay::TcpRelay(asio::io_context& io, platform::Fd client, std::vector<Endpoint> servers,
                   std::function<platform::Fd(Family)> open_socket, Duration patience_for_each, Duration idle,
                   std::function<void()> done, std::function<Buffer(const Endpoint&)> introduce)
    : io_{io},
      servers_{std::move(servers)},
      open_socket_{std::move(open_socket)},
      patience_for_each_{patience_for_each},
      idle_{idle},
      done_{std::move(done)},
      introduce_{std::move(introduce)},
      client_{std::move(client)},
      timer_{io, [this] { connected_ ? void(finish()) : connect_next(); }} {
    timer_.set_after(0s);
}

void TcpRelay::connect_next() {
    while (tried_ < servers_.size()) {
        if (connect_to(servers_[tried_++]))
            return timer_.set_after(tried_ < servers_.size() ? patience_for_each_ : idle_);
    }
    finish();
}

bool TcpRelay::connect_to(const Endpoint& server) try {
    server_.watch.reset();
    server_.socket = {};
    server_.socket = open_socket_(server.address.family);
    if (!server_.socket) return false;
    shrink_relay_buffers(server_.socket.get());
    const platform::SocketAddress address{server};
    if (::connect(server_.socket.get(), address.get(), address.size()) != 0 && errno != EINPROGRESS) return false;
    client_.watch.emplace(io_, client_.socket.get(), [this] { return pass(client_, server_); });
    server_.watch.emplace(io_, server_.socket.get(), [this] { return pass(server_, client_); });
    server_.watch->when_writable([this] { handle_connected(); });
    return true;
} catch (const std::system_error&) {
    return false;  // the kernel has no room for another watch
}

void TcpRelay::handle_connected() {
    int error = 0;
    socklen_t size = sizeof error;
    ::getsockopt(server_.socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    if (error != 0) return connect_next();
    connected_ = true;
    // The ends have chosen their segments already.
    const int on = 1;
    for (const Side* side : {&client_, &server_})
        ::setsockopt(side->socket.get(), SOL_TCP, TCP_NODELAY, &on, sizeof on);
    const Buffer first = introduce_ ? introduce_(platform::local_endpoint(server_.socket.get())) : Buffer{};
    if (!first.empty() && ::send(server_.socket.get(), first.data(), first.size(), MSG_NOSIGNAL) != std::ssize(first))
        return void(finish());
    timer_.set_after(idle_);
    client_.watch->resume();
    server_.watch->resume();
}

Watch::Next TcpRelay::pass(Side& from, Side& to) {
    if (!connected_) return Watch::Next::pause;
    std::array<std::uint8_t, 16384> chunk;
    const ssize_t size = ::recv(from.socket.get(), chunk.data(), sizeof chunk, MSG_PEEK);
    if (size < 0) return errno == EAGAIN ? Watch::Next::wait : finish();
    if (size == 0) return end(from, to);
    const ssize_t sent = ::send(to.socket.get(), chunk.data(), static_cast<std::size_t>(size), MSG_NOSIGNAL);
    if (sent < 0) {
        if (errno != EAGAIN) return end(from, to);  // what it said before it stopped listening may still be on its way
        to.watch->when_writable([&from] { from.watch->resume(); });
        return Watch::Next::pause;
    }
    if (::recv(from.socket.get(), chunk.data(), static_cast<std::size_t>(sent), 0) != sent) return finish();
    timer_.set_after(idle_);
    return Watch::Next::again;
}

Watch::Next TcpRelay::end(Side& from, Side& to) {
    from.ended = true;
    ::shutdown(to.socket.get(), SHUT_WR);
    return to.ended ? finish() : Watch::Next::pause;
}

Watch::Next TcpRelay::finish() {
    std::exchange(done_, {})();
    return Watch::Next::pause;
}

}  // namespace vpn::app
