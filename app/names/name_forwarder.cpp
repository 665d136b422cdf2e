#include "app/names/name_forwarder.hpp"

#include <arpa/nameser.h>

#include "app/engine/tcp_relay.hpp"
#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "platform/clock.hpp"
#include "platform/process/child.hpp"

namespace vpn::app {
namespace {

/// Not an update or a zone transfer. Those would come from this host, which its name servers may trust with them.
bool is_name_lookup(Bytes query) {
    constexpr int opcode = 0x78;
    Reader question{query.subspan(dns_header_size)};
    while (const std::size_t size = question.u8()) {
        if (size > NS_MAXLABEL) return false;  // a pointer, behind which the server would find another type than we do
        question.take(size);
    }
    const std::uint16_t type = question.u16();
    return (query[2] & opcode) == 0 && load16(&query[4]) <= 1 && type != ns_t_axfr && type != ns_t_ixfr;
}

/// Whether the asker may have a place, which may cost another client one.
template <typename Places>
bool make_room_for(const NameForwarder::Asker& asker, Places& places, std::size_t in_all, std::size_t per_address) {
    if (places.count(asker) >= per_address) return false;
    if (places.size() < in_all) return true;
    auto greediest = places.end();
    std::ptrdiff_t most = 0;
    std::ptrdiff_t own = 0;
    for (auto next = places.begin(); next != places.end();) {
        const auto first = next;
        const std::uint64_t client = first->first.first;
        next = places.lower_bound({client + 1, {}});
        const std::ptrdiff_t count = std::distance(first, next);
        if (client == asker.first) own = count;
        if (count > most) std::tie(greediest, most) = std::pair{first, count};
    }
    if (most <= own + 1) return false;  // or the two would only swap
    places.erase(greediest);
    return true;
}

}  // namespace

NameForwarder::NameForwarder(asio::io_context& io, platform::Fd udp, platform::Fd tcp,
                             std::function<std::vector<Endpoint>()> upstream, FindClient find_client, NameLimits limits,
                             Consult consult)
    : io_{io},
      udp_{std::move(udp)},
      upstream_{std::move(upstream)},
      find_client_{std::move(find_client)},
      limits_{limits},
      consult_{std::move(consult)},
      refresh_{limits.refresh},
      watch_{io, udp_.get(), [this] { return read_query(); }} {
    shrink_relay_buffers(tcp.get());
    listener_.emplace(io, std::move(tcp), platform::Kernel::real(),
                      [this](platform::Fd socket) { handle_connection(std::move(socket)); });
}

Watch::Next NameForwarder::read_query() {
    std::array<std::uint8_t, largest_name_query + 1> room;
    platform::SocketAddress client;
    socklen_t client_size = client.size();
    const ssize_t size = ::recvfrom(udp_.get(), room.data(), room.size(), 0, client.get(), &client_size);
    if (size < 0) return Watch::Next::wait;
    const Bytes query{room.data(), static_cast<std::size_t>(size)};
    if (is_dns_query(query)) handle_query(query, client);
    return Watch::Next::again;
}

Directory::Outcome NameForwarder::judge(Bytes query, const IpAddress& asker) const {
    Directory::Outcome outcome = consult_ ? consult_(query, asker) : Directory::Upstream{};
    if (std::holds_alternative<Buffer>(outcome) || is_name_lookup(query)) return outcome;
    return turn_into_failure(to_buffer(query), ns_r_refused);
}

void NameForwarder::handle_query(Bytes query, const platform::SocketAddress& client) {
    const IpAddress address = client.endpoint().address;
    const Directory::Outcome outcome = judge(query, address);
    if (const auto* answer = std::get_if<Buffer>(&outcome)) return reply(*answer, client);
    const Asker asker{find_client_(address), address};
    if (!make_room_for(asker, queries_, limits_.queries, limits_.queries_per_address)) {
        return log::limited(log::Level::detail, "dropped a DNS query from {}: too many are waiting", address);
    }
    const auto place = queries_.emplace(asker, std::nullopt);
    pass_on(place->second, query, std::get<Directory::Upstream>(outcome), Transport::udp,
            [this, place, client](Bytes answer) {
                reply(answer, client);
                queries_.erase(place);
            });
}

void NameForwarder::pass_on(std::optional<NameExchange>& exchange, Bytes query, Directory::Upstream upstream,
                            Transport transport, NameConnection::Reply done) {
    const int type = transport == Transport::udp ? SOCK_DGRAM : SOCK_STREAM;
    if (upstream.empty()) upstream = servers();
    exchange.emplace(
        io_, to_buffer(query), std::move(upstream), [this, type](Family family) { return open_socket(family, type); },
        limits_.patience, std::move(done), transport);
}

void NameForwarder::reply(Bytes answer, const platform::SocketAddress& client) {
    ::sendto(udp_.get(), answer.data(), answer.size(), 0, client.get(), client.size());
}

void NameForwarder::handle_connection(platform::Fd socket) {
    const IpAddress address = platform::remote_endpoint(socket.get()).address;
    if (address.is_unspecified()) return;
    const Asker asker{find_client_(address), address};
    if (!make_room_for(asker, connections_, limits_.connections, limits_.connections_per_address)) {
        return log::limited(log::Level::detail, "closed a DNS connection from {}: too many are open", address);
    }
    const auto resolve = [this, address](Bytes query, auto& exchange, const NameConnection::Reply& give) {
        const Directory::Outcome outcome = judge(query, address);
        if (const auto* answer = std::get_if<Buffer>(&outcome)) return give(*answer);
        pass_on(exchange, query, std::get<Directory::Upstream>(outcome), Transport::tcp, give);
    };
    const auto place = connections_.emplace(asker, std::nullopt);
    place->second.emplace(io_, std::move(socket), limits_.idle, resolve, [this, place] { connections_.erase(place); });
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
