#include "app/tunnel/dial/socks_relay.hpp"

#include "app/tunnel/dial/local_route.hpp"
#include "core/base/format.hpp"
#include "core/proxy/socks5.hpp"
#include "platform/files.hpp"
#include "platform/io/socket_buffers.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app {
namespace {

constexpr std::size_t max_relayed_datagram = 65536;
/// So that a busy link leaves time for the rest of the control thread.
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

SocksRelay::SocksRelay(asio::io_context& io, platform::Fd control, platform::Fd outer, const Endpoint& relay,
                       Buffer header)
    : control_{std::move(control)},
      outer_{std::move(outer)},
      inner_{open_loopback_socket()},
      engine_socket_{open_loopback_socket()},
      header_{std::move(header)},
      datagram_(header_.size() + max_relayed_datagram),
      inner_watch_{io, inner_.get(), [this] { return pass_outwards(); }},
      outer_watch_{io, outer_.get(), [this] { return pass_inwards(); }} {
    // Connected sockets hear from nobody else.
    if (!connect_udp(outer_, relay) || !connect_udp(inner_, local_endpoint(engine_socket_))) {
        throw platform::os_error(fmt::format("reach its UDP relay at {}", relay));
    }
}

Endpoint SocksRelay::entrance() const {
    return local_endpoint(inner_);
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
