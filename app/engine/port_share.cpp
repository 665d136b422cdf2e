#include "app/engine/port_share.hpp"

#include <system_error>

#include "core/base/log.hpp"
#include "core/server/first_bytes.hpp"
#include "platform/clock.hpp"
#include "platform/process/child.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app {
namespace {

/// The caller may be far away, unlike the server.
constexpr int caller_buffer_size = 192 * 1024;

/// It has no mark, so the other server may lie inside a tunnel. The last descriptors are kept for the tunnel's needs.
platform::Fd open_share_socket(Family family) {
    platform::Fd socket{::socket(platform::address_family(family), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    return socket && platform::has_spare_descriptors(socket) ? std::move(socket) : platform::Fd{};
}

}  // namespace

PortShare::PortShare(asio::io_context& io, std::vector<Endpoint> server, Note note, const ShareLimits& limits)
    : io_{io}, server_{std::move(server)}, note_{std::move(note)}, limits_{limits} {}

PortShare::~PortShare() {
    for (const auto& [sender, relayed] : relays_) {
        if (relayed.source) note_(*relayed.source, std::nullopt);
    }
}

void PortShare::add_listener(platform::Fd socket, Tunnelled tunnelled) {
    listeners_.emplace_back(
        io_, std::move(socket), platform::Kernel::real(),
        [this, tunnelled = std::move(tunnelled)](platform::Fd accepted) { meet(std::move(accepted), tunnelled); });
}

void PortShare::meet(platform::Fd socket, const Tunnelled& tunnelled) {
    const Endpoint caller = platform::remote_endpoint(socket.get());
    if (caller.address.is_unspecified()) return;
    const IpAddress sender = sender_of(caller.address);
    const Instant now = platform::now();
    if (const auto evicted = room_.make_room(sender, now).evict) take(*evicted);

    const WaitingRoom::Id id = next_id_++;
    room_.add(id, sender, now);
    silence_.set(room_.oldest().value().second + limits_.silence);
    const Newcomer& newcomer = newcomers_[id] = {std::move(socket), caller, tunnelled};
    try {
        watches_.try_emplace(id, io_, newcomer.socket.get(), [this, id] { return read_start(id); });
    } catch (const std::system_error&) {
        take(id);  // the kernel has no room for another watch
    }
}

PortShare::Newcomer PortShare::take(WaitingRoom::Id id) {
    watches_.erase(id);
    room_.remove(id);
    return std::move(newcomers_.extract(id).mapped());
}

Watch::Next PortShare::read_start(WaitingRoom::Id id) {
    Newcomer& waiting = newcomers_.at(id);
    std::array<std::uint8_t, telling_bytes> room{};
    const ssize_t size = ::recv(waiting.socket.get(), room.data(), room.size() - waiting.start.size(), 0);
    if (size < 0 && errno == EAGAIN) return Watch::Next::wait;
    if (size > 0) waiting.start.insert(waiting.start.end(), room.begin(), room.begin() + size);
    const Speech speech = speech_of(waiting.start);
    if (size > 0 && speech == Speech::unknown) return Watch::Next::wait;

    Newcomer newcomer = take(id);
    if (speech == Speech::openvpn) {
        newcomer.tunnelled(std::move(newcomer.socket), newcomer.caller, newcomer.start);
    } else if (size >= 0 && !newcomer.start.empty()) {
        relay(std::move(newcomer));
    }
    return Watch::Next::pause;
}

void PortShare::end_silence() {
    while (const auto oldest = room_.oldest()) {
        const Instant due = oldest->second + limits_.silence;
        if (platform::now() < due) return silence_.set(due);
        relay(take(oldest->first));
    }
}

void PortShare::relay(Newcomer newcomer) {
    const Endpoint caller = newcomer.caller;
    const IpAddress sender = sender_of(caller.address);
    if (relays_.size() >= limits_.relays || relays_.count(sender) >= limits_.relays_per_sender) {
        return log::limited(log::Level::warning, "{}: turned away: port-share has too many connections", caller);
    }
    const auto place = relays_.emplace(std::piecewise_construct, std::tuple{sender}, std::tuple{});
    const auto done = [this, place] {
        if (const std::optional<Endpoint>& source = place->second.source) {
            note_(*source, std::nullopt);
        } else {
            log::limited(log::Level::warning, "port-share cannot connect to {}; check that its server is running",
                         server_.at(0));
        }
        relays_.erase(place);
    };
    const auto introduce = [this, place, caller, start = newcomer.start](const Endpoint& source) {
        place->second.source = source;
        note_(source, caller);
        return start;
    };
    shrink_relay_buffers(newcomer.socket.get(), caller_buffer_size);
    place->second.relay.emplace(io_, std::move(newcomer.socket), server_, open_share_socket, limits_.patience_for_each,
                                limits_.idle, done, introduce);
}

}  // namespace vpn::app
