#include "app/engine/worker.hpp"

#include "core/base/log.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

constexpr Duration tcp_linger_time = 1s;

}  // namespace

static_assert(DevicePacket::max_parts <= platform::TunDevice::max_parts);

Worker::Worker(std::size_t index, const Shared& shared)
    : index_{index},
      shared_{shared},
      thread_{[&inbox = shared.inbox](std::exception_ptr error) { inbox.report(WorkerFailed{std::move(error)}); },
              [this] { nap(); }},
      transmitter_{shared.links, index},
      forwarder_{shared.switchboard, transmitter_, *this, shared.inbox},
      alarm_{thread_.context(), [this] {
                 forwarder_.handle_timeout(platform::now());
                 set_alarm();
             }} {}

void Worker::set_device(platform::TunDevice* device, std::uint64_t attachment) {
    thread_.call([&] {
        device_watch_.reset();
        device_ = device;
        attachment_ = attachment;
        if (device == nullptr) return;
        forwarder_.set_merging({.tcp = device->offloads().tso, .udp = device->offloads().uso});
        if (index_ < device->queue_count()) {
            device_watch_.emplace(thread_.context(), device->descriptor(index_), [this] { return read_device(); });
        }
    });
}

void Worker::resume_device() {
    thread_.post([this] {
        if (device_watch_) device_watch_->resume();
    });
}

void Worker::shed_memory() {
    thread_.post([this] { udp_batch_.shed_memory(); });
}

void Worker::add_udp(LinkId link, platform::UdpSocket& socket) {
    thread_.call([&] {
        udp_watches_.try_emplace(link, thread_.context(), socket.descriptor(),
                                 [this, link, &socket] { return read_udp(link, socket); });
    });
}

void Worker::remove_udp(LinkId link) {
    thread_.call([&] { udp_watches_.erase(link); });
}

void Worker::nap() {
    if (!shared_.moderates) return;
    const auto [length, hears_device] = moderator_.nap(platform::now());
    // Fewer acknowledgements make larger bursts. Traffic too fast for naps would overrun a stock peer's socket.
    Merging merging = forwarder_.merging();
    merging.acks = length != Duration::zero();
    forwarder_.set_merging(merging);
    if (length == Duration::zero()) return;
    const int device = hears_device && device_watch_ ? device_->descriptor(index_) : -1;
    if (platform::sleep_unless_readable(length, device)) moderator_.woken_by_device();
}

void Worker::set_alarm() {
    if (const Instant next = forwarder_.next_timeout(); next != alarm_.deadline()) alarm_.set(next);
}

Watch::Next Worker::read_device() {
    using Read = platform::TunDevice::Read;
    if (!shared_.gate.is_open()) return Watch::Next::pause;
    const Read result = device_->read(index_, device_batch_);
    for (const Bytes packet : device_batch_.packets()) moderator_.read_from_device(packet.size());
    if (!device_batch_.packets().empty()) forwarder_.from_device(device_batch_.packets(), platform::now());
    set_alarm();
    if (result == Read::device_gone) {
        shared_.inbox.report(DeviceLost{attachment_});
        return Watch::Next::pause;  // it stays readable for ever
    }
    return result == Read::batch_full ? Watch::Next::again : Watch::Next::wait;
}

Watch::Next Worker::read_udp(LinkId link, platform::UdpSocket& socket) {
    const auto received = socket.receive(udp_batch_);
    if (received.port_closed) shared_.inbox.port_closed(link);
    std::size_t count = 0;
    for (const platform::UdpArrival& arrival : udp_batch_.arrivals()) {
        arrivals_[count++] = {{link, Transport::udp, arrival.from, arrival.to}, arrival.data, arrival.stride};
        moderator_.read_from_network(arrival.data.size());
    }
    if (count > 0) forwarder_.from_network(std::span{arrivals_}.first(count), platform::now());
    set_alarm();
    return received.more ? Watch::Next::again : Watch::Next::wait;
}

std::size_t Worker::write(std::span<const DevicePacket> packets) {
    using Written = platform::TunDevice::Written;
    for (std::size_t i = 0; i < packets.size(); ++i) {
        const DevicePacket& packet = packets[i];
        const Written written =
            device_ != nullptr ? device_->write(index_ % device_->queue_count(), packet.parts) : Written::lost;
        if (written == Written::invalid && packet.segments > 1) {
            if (device_->note_merge_refused()) log::warning("the kernel refuses merged packets: writing them singly");
            return i;
        }
        if (written != Written::done) device_drops_.fetch_add(packet.segments, std::memory_order_relaxed);
    }
    return packets.size();
}

void Worker::add_tcp(std::shared_ptr<TcpLink> link, Buffer leftover, std::size_t largest_packet) {
    thread_.post([this, link = std::move(link), leftover = std::move(leftover), largest_packet] {
        TcpReader& connection = connections_[link->path().link];
        connection.link = link;
        connection.deframer = TcpDeframer{largest_packet};
        connection.leftover = leftover;
        try {
            connection.watch.emplace(thread_.context(), link->descriptor(), [&] { return read_tcp(connection); });
        } catch (const std::system_error& error) {
            end(connection, platform::describe_errno(error.code().value()));
        }
    });
}

void Worker::flush_tcp(LinkId link) {
    thread_.post([this, link] {
        if (const auto found = connections_.find(link); found != connections_.end()) flush(found->second);
    });
}

void Worker::close_tcp(LinkId link) {
    thread_.post([this, link] {
        const auto found = connections_.find(link);
        if (found == connections_.end()) return;
        TcpReader& connection = found->second;
        connection.link->shut();
        connection.linger.emplace(thread_.context(), [this, link] { connections_.erase(link); });
        connection.linger->set_after(tcp_linger_time);
        flush(connection);
    });
}

Watch::Next Worker::read_tcp(TcpReader& connection) {
    const MutableBytes buffer = tcp_buffer_.bytes();
    const std::size_t held = connection.deframer.restore(buffer);
    const MutableBytes room = buffer.subspan(held, tcp_read_size);

    platform::TcpStream::Read read{.size = std::min(connection.leftover.size(), room.size())};
    if (read.size > 0) {
        std::copy_n(connection.leftover.begin(), read.size, room.begin());
        connection.leftover = to_buffer(Bytes{connection.leftover}.subspan(read.size));
    } else {
        read = connection.link->read(room);
    }
    if (read.ended) {
        end(connection, read.error != 0 ? platform::describe_errno(read.error) : "connection closed by peer");
        return Watch::Next::pause;
    }
    if (read.size == 0 || connection.linger) return Watch::Next::wait;
    moderator_.read_from_network(read.size);

    const std::optional<MutableBytes> frames = connection.deframer.take_frames(buffer.first(held + read.size));
    if (!frames) {
        end(connection, "bad packet length: the peer does not speak this protocol, or has a larger tun-mtu");
        return Watch::Next::pause;
    }
    const Arrival arrival{connection.link->path(), *frames};
    if (!frames->empty()) forwarder_.from_network({&arrival, 1}, platform::now());
    set_alarm();
    return read.size == room.size() ? Watch::Next::again : Watch::Next::wait;
}

void Worker::flush(TcpReader& connection) {
    const TcpLink::Flushed flushed = connection.link->flush();
    if (!flushed.all) {
        connection.watch->when_writable([this, &connection] { flush(connection); });
    } else if (connection.linger) {
        // Closing with input unread would reset the connection, and could cost the peer our last words.
        connection.link->read(tcp_buffer_.bytes());
        end(connection, {});
    } else if (flushed.error != 0) {
        // The peer's own last words may say why it left.
        const LinkId link = connection.link->path().link;
        read_tcp(connection);
        if (connections_.contains(link)) end(connection, platform::describe_errno(flushed.error));
    }
}

/// Destroys the connection.
void Worker::end(TcpReader& connection, std::string reason) {
    const Path path = connection.link->path();
    const bool closed_by_us = connection.linger.has_value();
    connection.link->shut();
    connections_.erase(path.link);
    if (!closed_by_us) shared_.inbox.link_down(path, std::move(reason));
}

}  // namespace vpn::app
