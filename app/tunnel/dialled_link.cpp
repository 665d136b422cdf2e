#include "app/tunnel/dialled_link.hpp"

#include "core/base/format.hpp"
#include "core/proxy/proxy.hpp"
#include "platform/files.hpp"
#include "platform/io/buffers.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app {
namespace {

constexpr std::size_t max_relayed_datagram = 65536;
/// So that neither direction starves the other.
constexpr int relayed_per_turn = 64;

platform::Fd open_loopback_socket() {
    platform::Fd socket{::socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    const platform::SocketAddress loopback{Endpoint{{Family::v4, {127, 0, 0, 1}}}};
    if (!socket || ::bind(socket.get(), loopback.get(), loopback.size()) != 0) {
        throw platform::os_error("open a loopback socket");
    }
    platform::size_socket_buffers(socket.get(), Transport::udp);
    return socket;
}

}  // namespace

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

SocksRelay::SocksRelay(platform::Fd control, platform::Fd outer, const Endpoint& relay, Buffer header)
    : control_{std::move(control)},
      outer_{std::move(outer)},
      inner_{open_loopback_socket()},
      engine_socket_{open_loopback_socket()},
      header_{std::move(header)},
      datagram_(header_.size() + max_relayed_datagram) {
    // Connected sockets hear from nobody else.
    if (!platform::connect_udp(outer_.get(), relay) ||
        !platform::connect_udp(inner_.get(), platform::local_endpoint(engine_socket_.get()))) {
        throw platform::os_error(fmt::format("reach its UDP relay at {}", relay));
    }
    thread_.call([this] {
        inner_watch_.emplace(thread_.context(), inner_.get(), [this] { return pass_outwards(); });
        outer_watch_.emplace(thread_.context(), outer_.get(), [this] { return pass_inwards(); });
    });
}

Endpoint SocksRelay::entrance() const {
    return platform::local_endpoint(inner_.get());
}

Watch::Next SocksRelay::pass_outwards() {
    std::ranges::copy(header_, datagram_.begin());
    for (int count = 0; count < relayed_per_turn; ++count) {
        const ssize_t size = ::recv(inner_.get(), datagram_.data() + header_.size(), max_relayed_datagram, 0);
        if (size < 0) return Watch::Next::wait;
        ::send(outer_.get(), datagram_.data(), header_.size() + static_cast<std::size_t>(size), 0);
    }
    return Watch::Next::again;
}

Watch::Next SocksRelay::pass_inwards() {
    for (int count = 0; count < relayed_per_turn; ++count) {
        const ssize_t size = ::recv(outer_.get(), datagram_.data(), datagram_.size(), 0);
        if (size < 0) return Watch::Next::wait;
        const auto payload = socks5_datagram_payload(Bytes{datagram_}.first(static_cast<std::size_t>(size)));
        if (payload) ::send(inner_.get(), payload->data(), payload->size(), 0);
    }
    return Watch::Next::again;
}

}  // namespace vpn::app
