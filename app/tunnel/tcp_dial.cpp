#include "app/tunnel/tcp_dial.hpp"

#include "core/proxy/proxy_handshake.hpp"
#include "platform/files.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app {

TcpDial::TcpDial(asio::io_context& io, platform::Fd socket, const Endpoint& remote, ProxyHandshake* proxy,
                 Handler handler)
    : socket_{std::move(socket)}, proxy_{proxy}, handler_{std::move(handler)} {
    const platform::SocketAddress address{remote};
    if (::connect(socket_.get(), address.get(), address.size()) != 0 && errno != EINPROGRESS) connect_error_ = errno;
    watch_.emplace(io, socket_.get(), [this] { return connected_ ? read_reply() : Watch::Next::pause; });
    watch_->when_writable([this] { handle_connected(); });
}

void TcpDial::handle_connected() {
    socklen_t size = sizeof connect_error_;
    if (connect_error_ == 0) ::getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &connect_error_, &size);
    if (connect_error_ != 0) return fail(connect_error_);
    if (proxy_ == nullptr) return finish({});
    connected_ = true;
    watch_->resume();
    negotiate();
}

Watch::Next TcpDial::read_reply() {
    std::array<std::uint8_t, 1024> reply{};
    const ssize_t size = ::recv(socket_.get(), reply.data(), reply.size(), 0);
    if (size > 0) {
        proxy_->receive(Bytes{reply}.first(static_cast<std::size_t>(size)));
        negotiate();
    } else if (size == 0) {
        finish("the proxy closed the connection");
    } else if (errno != EAGAIN) {
        fail(errno);
    }
    return Watch::Next::wait;
}

void TcpDial::negotiate() {
    if (proxy_->state() != ProxyHandshake::State::waiting) return finish(proxy_->problem());
    // A request is far smaller than the send buffer, and the one before it has been answered.
    const crypto::SecretBuffer request = proxy_->take_output();
    const ssize_t sent = ::send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL);
    if (sent != std::ssize(request)) fail(sent < 0 ? errno : EMSGSIZE);
}

void TcpDial::fail(int error) {
    finish(error == ECONNREFUSED ? "the TCP port is closed; check the port and --proto, and that the server is running"
                                 : platform::describe_errno(error));
}

void TcpDial::finish(const std::string& problem) {
    watch_.reset();
    std::exchange(handler_, {})(std::move(socket_), std::string{problem});
}

}  // namespace vpn::app
