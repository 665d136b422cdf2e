#include "app/engine/inbox.hpp"

#include "core/server/gate.hpp"
#include "crypto/random.hpp"

namespace vpn::app {
namespace {

constexpr std::size_t inbox_cost(std::size_t payload) {
    return sizeof(EngineEvent) + payload;
}

}  // namespace

void Inbox::control_packet(const Path& path, Bytes packet) {
    Lane& lane = lane_of(path);
    const std::lock_guard lock{mutex_};
    if (lane.bytes + inbox_cost(packet.size()) > lane_bytes) {
        ++dropped_packets_;
        return;
    }
    lane.bytes += inbox_cost(packet.size());
    add_to_lane(lane, QueuedPacket{path, to_buffer(packet)});
}

void Inbox::notice(Notice notice) {
    const std::lock_guard lock{mutex_};
    if (urgent_bytes_ >= notice_bytes) return;
    urgent_bytes_ += inbox_cost(notice.bytes.size());
    add_urgent(std::move(notice));
}

void Inbox::link_down(const Path& path, std::string reason) {
    // Never dropped, yet bounded: each one stands for a descriptor that stays open until it is taken.
    Lane& lane = lane_of(path);
    const std::lock_guard lock{mutex_};
    add_to_lane(lane, LinkDown{path.link, std::move(reason)});
}

void Inbox::port_closed(LinkId link) {
    const std::lock_guard lock{mutex_};
    if (closed_ports_.insert(link).second) add_urgent(PortClosed{link});
}

void Inbox::report(EngineEvent event) {
    const std::lock_guard lock{mutex_};
    add_urgent(std::move(event));
}

std::vector<EngineEvent> Inbox::take() {
    const std::lock_guard lock{mutex_};
    std::vector<EngineEvent> events = std::exchange(urgent_, {});
    urgent_bytes_ = 0;
    closed_ports_.clear();
    for (std::size_t taken = 0; taken < packets_per_take && !busy_lanes_.empty(); ++taken) {
        Lane& lane = *busy_lanes_.front();
        busy_lanes_.pop_front();
        if (const auto* packet = std::get_if<QueuedPacket>(&lane.events.front())) {
            lane.bytes -= inbox_cost(packet->bytes.size());
        }
        events.push_back(std::move(lane.events.front()));
        lane.events.pop_front();
        if (!lane.events.empty()) busy_lanes_.push_back(&lane);
    }
    woken_ = false;
    if (!busy_lanes_.empty()) wake_once();
    return events;
}

std::uint64_t Inbox::dropped_packets() const {
    const std::lock_guard lock{mutex_};
    return dropped_packets_;
}

Inbox::Lane& Inbox::lane_of(const Path& path) {
    const Endpoint& from = path.remote;
    const std::uint64_t first = crypto::keyed_hash(sender_of(from.address).bytes());
    // An odd step that depends on the sender, so that two senders seldom share more than a few lanes.
    const std::uint64_t step = first >> 32 | 1;
    return lanes_[(first + step * ((from.port + from.address.octets.back()) % lanes_per_sender)) % lane_count];
}

void Inbox::add_to_lane(Lane& lane, EngineEvent event) {
    if (lane.events.empty()) busy_lanes_.push_back(&lane);
    lane.events.push_back(std::move(event));
    wake_once();
}

void Inbox::add_urgent(EngineEvent event) {
    urgent_.push_back(std::move(event));
    wake_once();
}

void Inbox::wake_once() {
    if (!std::exchange(woken_, true)) wake_();
}

}  // namespace vpn::app
