#include "app/engine/links.hpp"

#include "platform/socket_address.hpp"

namespace vpn::app {

std::uint64_t UdpLink::receive_drops() const {
    std::uint64_t drops = 0;
    for (const auto& socket : sockets_) drops += socket->receive_drops();
    return drops;
}

SendResult UdpLink::send(std::size_t sender, const Path& path, std::span<const Run> runs) {
    platform::UdpSocket& socket = *sockets_[sender < sockets_.size() ? sender : 0];
    return sender == control_sender ? socket.send(path.remote, path.local, runs)
                                    : socket.offer(path.remote, path.local, runs);
}

std::size_t UdpLink::route_mtu(const Path& path) const {
    return platform::path_mtu(sockets_.front()->descriptor(), path.remote.address);
}

TcpLink::TcpLink(LinkId id, platform::TcpStream stream, DeviceGate* gate, std::function<void()> needs_flush)
    : stream_{std::move(stream)},
      path_{id, Transport::tcp, platform::remote_endpoint(descriptor()),
            platform::local_endpoint(descriptor()).address},
      gate_{gate},
      needs_flush_{std::move(needs_flush)} {}

SendResult TcpLink::send(std::size_t sender, const Path& /*path*/, std::span<const Run> runs) {
    const bool from_control = sender == control_sender;
    const std::size_t limit =
        (gate_ != nullptr ? gated_queue_limit : queue_limit) + (from_control ? control_reserve : 0);

    const std::lock_guard lock{mutex_};
    if (shut_) return {.dropped = packets_in(runs)};
    const std::size_t taken = stream_.write(runs, limit);
    // Only tunnel traffic closes the gate. Otherwise a stranger could, by never reading our handshake.
    if (stream_.queued() > 0 && !from_control) set_holding(true);
    if ((stream_.queued() > 0 || stream_.write_error() != 0) && !std::exchange(flush_asked_, true)) needs_flush_();
    return {.dropped = packets_in(runs.subspan(taken))};
}

std::size_t TcpLink::unsent() {
    const std::lock_guard lock{mutex_};
    return stream_.unsent();
}

TcpLink::Flushed TcpLink::flush() {
    const std::lock_guard lock{mutex_};
    stream_.flush();
    if (stream_.queued() > 0) return {};
    flush_asked_ = false;
    set_holding(false);
    return {.all = true, .error = stream_.write_error()};
}

void TcpLink::shut() {
    const std::lock_guard lock{mutex_};
    shut_ = true;
    set_holding(false);
}

void TcpLink::set_holding(bool holding) {
    if (gate_ == nullptr || std::exchange(holding_, holding) == holding) return;
    if (holding) {
        gate_->hold();
    } else {
        gate_->release();
    }
}

void LinkTable::add(LinkId id, std::shared_ptr<Link> link) {
    const std::lock_guard lock{mutex_};
    links_.emplace(id, std::move(link));
}

bool LinkTable::remove(LinkId id) {
    const std::lock_guard lock{mutex_};
    return links_.erase(id) != 0;
}

std::shared_ptr<Link> LinkTable::find(LinkId id) const {
    const std::lock_guard lock{mutex_};
    const auto found = links_.find(id);
    return found == links_.end() ? nullptr : found->second;
}

SendResult LinkTransmitter::send(const Path& path, std::span<const Run> runs) {
    const std::shared_ptr<Link> link = links_.find(path.link);
    return link ? link->send(sender_, path, runs) : SendResult{.dropped = packets_in(runs)};
}

std::size_t LinkTransmitter::route_mtu(const Path& path) {
    const std::shared_ptr<Link> link = links_.find(path.link);
    return link ? link->route_mtu(path) : 0;
}

std::size_t LinkTransmitter::unsent(const Path& path) {
    const std::shared_ptr<Link> link = links_.find(path.link);
    return link ? link->unsent() : 0;
}

}  // namespace vpn::app
