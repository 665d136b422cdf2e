#include "app/names/name_forwarder.hpp"

#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "platform/clock.hpp"
#include "platform/process/child.hpp"

namespace vpn::app {
namespace {

/// Far more than any question with its options, and little to keep for each that waits.
constexpr std::size_t largest_name_query = 4096;

}  // namespace

NameForwarder::NameForwarder(asio::io_context& io, platform::Fd udp, platform::Fd tcp,
                             std::function<std::vector<Endpoint>()> upstream, NameLimits limits)
    : io_{io},
      udp_{std::move(udp)},
      upstream_{std::move(upstream)},
      limits_{limits},
      refresh_{limits.refresh},
      watch_{io, udp_.get(), [this] { return read_query(); }} {
    shrink_relay_buffers(tcp.get());
    listener_.emplace(io, std::move(tcp), platform::Kernel::real(),
                      [this](platform::Fd socket) { handle_connection(std::move(socket)); });
}

NameForwarder::~NameForwarder() = default;

Watch::Next NameForwarder::read_query() {
    std::array<std::uint8_t, largest_name_query + 1> room;
    platform::SocketAddress client;
    socklen_t client_size = client.size();
    const ssize_t size = ::recvfrom(udp_.get(), room.data(), room.size(), 0, client.get(), &client_size);
    if (size < 0) return Watch::Next::wait;
    const Bytes query{room.data(), static_cast<std::size_t>(size)};
    // Answering a response would let one forged packet bounce between two servers for ever.
    if (query.size() >= dns_header_size && query.size() <= largest_name_query && !is_dns_response(query)) {
        handle_query(query, client);
    }
    return Watch::Next::again;
}

void NameForwarder::handle_query(Bytes query, const platform::SocketAddress& client) {
    const IpAddress address = client.endpoint().address;
    if (queries_.size() >= limits_.queries || queries_.count(address) >= limits_.queries_per_client) {
        return log::limited(log::Level::detail, "dropped a DNS query from {}: too many are waiting", address);
    }
    const auto place = queries_.emplace(address, std::nullopt);
    place->second.emplace(
        io_, to_buffer(query), servers(), [this](Family family) { return open_socket(family, SOCK_DGRAM); },
        limits_.patience,
        [this, place, client](Bytes answer) {
            reply(answer, client);
            queries_.erase(place);
        });
}

void NameForwarder::reply(Bytes answer, const platform::SocketAddress& client) {
    ::sendto(udp_.get(), answer.data(), answer.size(), 0, client.get(), client.size());
}

void NameForwarder::handle_connection(platform::Fd socket) {
    platform::SocketAddress client;
    socklen_t client_size = client.size();
    if (::getpeername(socket.get(), client.get(), &client_size) != 0) return;
    const IpAddress address = client.endpoint().address;
    if (connections_.size() >= limits_.connections || connections_.count(address) >= limits_.connections_per_client) {
        return log::limited(log::Level::detail, "closed a DNS connection from {}: too many are open", address);
    }
    const auto place = connections_.emplace(address, std::nullopt);
    place->second.emplace(
        io_, std::move(socket), servers(), [this](Family family) { return open_socket(family, SOCK_STREAM); },
        limits_.patience.each, limits_.idle, [this, place] { connections_.erase(place); });
}

const std::vector<Endpoint>& NameForwarder::servers() {
    if (!refresh_.allows(platform::now())) return servers_;
    try {
        servers_ = upstream_();
        // A host that names us as its server would have each query go round in a circle.
        std::erase(servers_, platform::local_endpoint(udp_.get()));
    } catch (const Error& error) {
        log::limited(log::Level::warning, "cannot learn the host's name servers: {}", error.what());
    }
    return servers_;
}

platform::Fd NameForwarder::open_socket(Family family, int type) {
    if (platform::has_spare_descriptors(udp_)) {
        return platform::Fd{::socket(platform::address_family(family), type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    }
    log::limited(log::Level::warning,
                 "too few descriptors to pass on a DNS query; raise the limit with 'ulimit -n' or LimitNOFILE=");
    return {};
}

}  // namespace vpn::app
