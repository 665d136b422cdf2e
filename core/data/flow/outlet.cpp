#include "core/data/flow/outlet.hpp"

namespace vpn {
namespace {

/// Packets leave in bursts of this length, since each wake-up costs more than a packet does.
constexpr Duration pacing_step = 1ms;
/// A wake-up this late costs none of the rate.
constexpr Duration pacing_credit = 3ms;
constexpr std::size_t bulk_packet_size = 1000;
constexpr std::size_t usual_mtu = 1500;

}  // namespace

void Outlet::address_to(Channel& channel, Instant now, bool for_traffic) {
    if (channel_ == &channel) return;
    release();
    outbox_.address_to(channel, now);
    channel_ = &channel;
    now_ = now;

    const Channel::Sending& sending = channel.sending;
    const bool has_backlog = !sending.queue.empty();
    plan_ = {};
    if (channel.options.line_reports || channel.options.line.rate_limit > 0) {
        plan_ = channel.line.plan({.packets = sending.traffic.packets_out,
                                   .shed = sending.traffic.dropped(Drop::send_failed),
                                   .is_stream = outbox_.path() && outbox_.path()->transport == Transport::tcp,
                                   .may_report = channel.options.line_reports && (for_traffic || has_backlog),
                                   .has_backlog = has_backlog},
                                  now);
    }
    queues_ = has_backlog || plan_.rate > 0 || plan_.stream_allowance > 0 || channel.options.line.rate_limit > 0;
    direct_ = !queues_ && plan_.redundancy.loss == 0 && !sending.blocks.is_open();
    if (direct_ && !plan_.report) return;
    // Ahead of the burst, so that it meets only the queue that stands.
    if (plan_.report) put(line::serialize(*plan_.report, message_));
    close_block_if_due();
}

void Outlet::release() {
    if (channel_ == nullptr) return;
    if (queues_) serve_queue();
    Channel::Sending& sending = channel_->sending;
    const Instant next_turn = sending.queue.empty() ? never : std::chrono::ceil<Duration>(sending.free_at);
    alarms_.set(*channel_, sending, std::min(next_turn, sending.blocks.closes_at()), now_);
    channel_ = nullptr;
    outbox_.release();
}

MutableBytes Outlet::reserve(std::size_t size) {
    if (direct_) return outbox_.reserve(size);
    packet_.resize(size);
    return packet_;
}

void Outlet::commit(MutableBytes packet, const std::optional<IpPacket>& ip) {
    if (direct_ && !looks_like_message(packet)) return outbox_.commit(packet.size(), tos_of(ip));
    if (!queues_) return send(packet, ip);
    channel_->sending.queue.push({std::exchange(packet_, {}), ip, now_}, plan_.queue);
}

void Outlet::serve_queue() {
    Channel::Sending& sending = channel_->sending;
    std::uint64_t full_at = UINT64_MAX;
    if (plan_.stream_allowance > 0 && !sending.queue.empty()) {
        const std::size_t unsent = transmitter_.unsent(outbox_.path().value_or(Path{}));
        full_at = outbox_.laid_out() + plan_.stream_allowance - std::min(unsent, plan_.stream_allowance);
    }
    while (!sending.queue.empty() && sending.free_at <= now_ + pacing_step) {
        if (outbox_.laid_out() >= full_at) {
            // The longer a stream has stood still, the less often it is looked at.
            sending.free_at = now_ + std::clamp<Duration>((now_ - sending.last_traffic) / 4, pacing_step, 100ms);
            break;
        }
        const line::FlowQueue::Packet packet = sending.queue.pop(plan_.queue, now_);
        send(packet.bytes, packet.ip);
    }
    sending.queue.trim(tables_.most_to_hold());
    tables_.recount(sending.held, sending.queue.memory());
    sending.traffic.count(Drop::shaped, sending.queue.take_drops());
}

void Outlet::send(Bytes packet, const std::optional<IpPacket>& ip) {
    line::BlockWriter& blocks = channel_->sending.blocks;
    const line::Redundancy& redundancy = plan_.redundancy;
    const bool is_bulk = packet.size() >= bulk_packet_size;
    const bool protects = blocks.is_open() || (redundancy.loss > 0 && (is_bulk || !redundancy.only_bulk));
    const std::size_t size = packet.size();
    const std::uint8_t tos = tos_of(ip);
    if (protects && can_protect(size)) {
        put(line::serialize(blocks.add(packet, redundancy, now_), message_), size, tos);
        close_block_if_due();
    } else {
        put(looks_like_message(packet) ? line::serialize(line::Literal{packet}, message_) : packet, size, tos);
    }
}

/// Not if only that would make it too large for the path, where it might be lost for good.
bool Outlet::can_protect(std::size_t size) const {
    const std::size_t mtu = channel_->whereabouts.mtu(now_);
    const std::size_t largest = channel_->inner_size({mtu != 0 ? mtu : usual_mtu, SizeLimit::Of::outer_packet},
                                                     outbox_.path().value_or(Path{}));
    return size <= line::max_source_size && (size <= largest || size > largest + line::repair_overhead);
}

void Outlet::close_block_if_due() {
    line::BlockWriter& blocks = channel_->sending.blocks;
    if (now_ < blocks.closes_at()) return;
    blocks.close([&](const line::Repair& repair) { put(line::serialize(repair, message_)); });
}

void Outlet::put(Bytes payload, std::size_t inner_size, std::uint8_t tos) {
    const std::uint64_t before = outbox_.laid_out();
    outbox_.put(payload, inner_size, tos);

    const auto bytes = static_cast<double>(outbox_.laid_out() - before);
    const double limit = channel_->options.line.rate_limit;
    const std::chrono::duration<double> time{
        std::max(limit > 0 ? bytes / limit : 0, plan_.rate > 0 ? (bytes + line::outer_overhead) / plan_.rate : 0)};
    auto& free_at = channel_->sending.free_at;
    if (free_at < now_ - pacing_credit) free_at = now_ - pacing_credit;
    free_at += std::chrono::duration_cast<std::chrono::nanoseconds>(time);
}

std::uint8_t Outlet::tos_of(const std::optional<IpPacket>& ip) const {
    return ip && channel_->options.pass_tos ? ip->service_class() : 0;
}

bool Outlet::looks_like_message(Bytes packet) const {
    return packet.front() == line::marker && channel_->options.line_reports;
}

}  // namespace vpn
