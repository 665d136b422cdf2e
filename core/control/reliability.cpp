#include "core/control/reliability.hpp"

#include <algorithm>

namespace vpn {
namespace {

/// Short enough that a restarted server is found again within seconds.
constexpr Duration longest_backoff = 2s;

Instant due_time(const ReliableSender::Message& message, const RetransmitTimer& timer) {
    return message.sends == 0 ? Instant{} : message.last_sent + timer.wait(message.sends);
}

void add_once(std::vector<MessageId>& ids, MessageId id) {
    if (std::find(ids.begin(), ids.end(), id) == ids.end()) ids.push_back(id);
}

}  // namespace

void RetransmitTimer::add_sample(Duration round_trip) {
    if (!smoothed_) {
        smoothed_ = round_trip;
        variation_ = round_trip / 2;
        return;
    }
    variation_ = (3 * variation_ + std::chrono::abs(*smoothed_ - round_trip)) / 4;
    smoothed_ = (7 * *smoothed_ + round_trip) / 8;
}

Duration RetransmitTimer::wait(int sends) const {
    Duration wait = std::max(smoothed_ ? *smoothed_ + 4 * variation_ : initial_, floor_);
    const Duration ceiling = std::max(wait, longest_backoff);
    for (int i = 1; i < sends && wait < ceiling; ++i) wait += wait / 2;
    return std::min(wait, ceiling);
}

void ReliableSender::queue(Opcode opcode, Bytes payload) {
    unacknowledged_.push_back({next_id_++, opcode, to_buffer(payload)});
}

void ReliableSender::acknowledge(MessageId id, RetransmitTimer& timer, Instant now) {
    const auto message = std::ranges::find(unacknowledged_, id, &Message::id);
    if (message == unacknowledged_.end() || message->sends == 0) return;
    // After a repeat there is no telling which copy was answered.
    if (message->sends == 1) timer.add_sample(now - message->last_sent);
    unacknowledged_.erase(message);
}

const ReliableSender::Message* ReliableSender::take_due(const RetransmitTimer& timer, Instant now) {
    for (Message& message : unacknowledged_) {
        if (!in_window(message)) break;
        if (due_time(message, timer) > now) continue;
        ++message.sends;
        message.last_sent = now;
        return &message;
    }
    return nullptr;
}

Instant ReliableSender::next_due(const RetransmitTimer& timer) const {
    Instant earliest = never;
    for (const Message& message : unacknowledged_) {
        if (!in_window(message)) break;
        earliest = std::min(earliest, due_time(message, timer));
    }
    return earliest;
}

bool ReliableSender::awaits_ack(MessageId id) const {
    return std::ranges::find(unacknowledged_, id, &Message::id) != unacknowledged_.end();
}

void ReliableReceiver::receive(MessageId id, Buffer payload) {
    if (id >= next_id_) {
        if (id - next_id_ >= window) return;
        early_.try_emplace(id, std::move(payload));
    }
    if (owed_.size() < window) add_once(owed_, id);
}

void ReliableReceiver::skip_reset(MessageId id) {
    next_id_ = id + 1;
    recent_ = {id};
}

std::optional<Buffer> ReliableReceiver::take_next() {
    auto next = early_.extract(next_id_);
    if (next.empty()) return std::nullopt;
    ++next_id_;
    return std::move(next.mapped());
}

std::vector<MessageId> ReliableReceiver::take_acks() {
    const auto end = owed_.begin() + static_cast<std::ptrdiff_t>(std::min(owed_.size(), acks_per_packet));
    std::vector<MessageId> acks{std::make_reverse_iterator(end), owed_.rend()};
    owed_.erase(owed_.begin(), end);
    for (const MessageId id : recent_) {
        if (acks.size() < acks_per_packet) add_once(acks, id);
    }
    recent_ = acks;
    return acks;
}

}  // namespace vpn
