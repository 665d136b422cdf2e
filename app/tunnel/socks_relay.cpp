#include "app/tunnel/socks_relay.hpp"

#include "core/base/format.hpp"
#include "core/proxy/socks5.hpp"
#include "platform/files.hpp"
#include "platform/io/socket_buffers.hpp"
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
