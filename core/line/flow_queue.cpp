#include "core/line/flow_queue.hpp"

#include <cmath>

#include "core/packet/rewriting.hpp"
#include "crypto/random.hpp"

namespace vpn::line {
namespace {

std::size_t cost_of(const FlowQueue::Packet& packet) {
    constexpr std::size_t bookkeeping = 128;
    return packet.bytes.size() + bookkeeping;
}

/// The hash is keyed, so that nobody can aim at another's bucket.
std::uint64_t hash_flow(const IpPacket& packet) {
    constexpr std::size_t ports_size = 4;
    std::array<std::uint8_t, 1 + ports_size + 32> key{packet.protocol()};
    // Only the first fragment has the ports, and the rest must stay behind it.
    const bool is_whole = !packet.is_v4() || (load16(&packet.header()[ipv4::fragment]) & ipv4::more_fragments) == 0;
    const bool has_ports = packet.starts_with(tcp::protocol) || packet.starts_with(udp::protocol);
    if (is_whole && has_ports && packet.payload().size() >= ports_size) {
        std::copy_n(packet.payload().begin(), ports_size, &key[1]);
    }
    std::ranges::copy(packet.addresses(), &key[1 + ports_size]);
    return crypto::keyed_hash(key);
}

}  // namespace

void FlowQueue::push(Packet packet, const Limits& limits) {
    const std::uint64_t bucket = packet.ip ? hash_flow(*packet.ip) % buckets : 0;
    Flow*& flow = by_bucket_[bucket];
    if (flow == nullptr) flow = &fresh_.emplace_back(Flow{bucket});
    flow->cost += cost_of(packet);
    cost_ += cost_of(packet);
    flow->packets.push_back(std::move(packet));
    while (cost_ > limits.memory) shed();
}

void FlowQueue::trim(std::size_t most) {
    while (cost_ > most) shed();
    if (memory() <= most) return;
    const auto forget_if_idle = [&](const Flow& flow) {
        return flow.packets.empty() && by_bucket_.erase(flow.bucket) > 0;
    };
    fresh_.remove_if(forget_if_idle);
    old_.remove_if(forget_if_idle);
}

/// Several at a time, since finding the flow takes a walk over them all.
void FlowQueue::shed() {
    Flow& fattest =
        *std::ranges::max_element(by_bucket_, {}, [](const auto& entry) { return entry.second->cost; })->second;
    const std::size_t count = std::clamp<std::size_t>(fattest.packets.size() / 8, 1, 64);
    for (std::size_t index = 0; index < count; ++index) take(fattest);
    drops_ += count;
}

FlowQueue::Packet FlowQueue::take(Flow& flow) {
    Packet packet = std::move(flow.packets.front());
    flow.packets.pop_front();
    flow.cost -= cost_of(packet);
    cost_ -= cost_of(packet);
    return packet;
}

FlowQueue::Packet FlowQueue::pop(const Limits& limits, Instant now) {
    for (;;) {
        Flows& turn = fresh_.empty() ? old_ : fresh_;
        Flow& flow = turn.front();
        if (flow.credit <= 0) {
            flow.credit += quantum;
            old_.splice(old_.end(), turn, turn.begin());
        } else if (flow.packets.empty() && &turn == &fresh_) {
            // Or a flow could stay ahead of the others for ever, by sending one packet at a time.
            old_.splice(old_.end(), turn, turn.begin());
        } else if (flow.packets.empty()) {
            by_bucket_.erase(flow.bucket);
            old_.pop_front();
        } else {
            Packet packet = take(flow);
            if (!flow.needs_signal(packet, limits, now) || (packet.ip && mark_congestion(*packet.ip))) {
                flow.credit -= static_cast<std::int64_t>(packet.bytes.size());
                return packet;
            }
            ++drops_;
        }
    }
}

bool FlowQueue::Flow::needs_signal(const Packet& taken, const Limits& limits, Instant now) {
    // On a slow line even a packet or two wait long, and they are no queue.
    if (now - taken.arrived < limits.target || cost <= 2 * quantum) {
        late_since = never;
        return slowing = false;
    }
    late_since = std::min(late_since, now);
    if (now - late_since < limits.interval || (slowing && now < next_signal)) return false;
    if (std::exchange(slowing, true)) {
        ++signals;
    } else {
        // A flow that needed many signals a moment ago will need them again.
        const bool relapsed = now - next_signal < 16 * limits.interval;
        signals = signals_at_start = relapsed ? std::max(signals - signals_at_start, 1U) : 1;
        next_signal = now;
    }
    next_signal += std::chrono::duration_cast<Duration>(limits.interval / std::sqrt(signals));
    return true;
}

}  // namespace vpn::line
