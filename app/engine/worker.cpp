#include "app/engine/worker.hpp"

#include "core/base/log.hpp"
#include "platform/clock.hpp"

namespace vpn::app {

static_assert(DevicePacket::max_parts <= platform::TunDevice::max_parts);

Worker::Worker(std::size_t index, const Shared& shared)
    : index_{index},
      shared_{shared},
      thread_{[&inbox = shared.inbox](std::exception_ptr error) { inbox.worker_failed(std::move(error)); },
              [this] { nap(); }},
      transmitter_{shared.links, index},
      forwarder_{shared.switchboard, transmitter_, *this, shared.inbox} {}

Worker::~Worker() {
    stop();
}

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

Watch::Next Worker::read_device() {
    using Read = platform::TunDevice::Read;
    if (!shared_.gate.is_open()) return Watch::Next::pause;
    const Read result = device_->read(index_, device_batch_);
    for (const Bytes packet : device_batch_.packets()) moderator_.read_from_device(packet.size());
    if (!device_batch_.packets().empty()) forwarder_.from_device(device_batch_.packets(), platform::now());
    if (result == Read::device_gone) {
        shared_.inbox.device_lost(attachment_);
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

}  // namespace vpn::app
