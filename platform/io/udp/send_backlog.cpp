#include "platform/io/udp/send_backlog.hpp"

#include <algorithm>
#include <utility>

namespace vpn::platform {

SendBacklog::Verdict SendBacklog::judge(std::uint64_t peer, std::size_t cost, Instant now) {
    const std::lock_guard lock{mutex_};
    if (now >= next_survey_) survey(now);
    if (!busy_) return Verdict::send;

    Queue& queue = queues_[peer];
    queue.advance(now);
    if (!has_room(queue, now)) return Verdict::shed;
    const bool was_shedding = std::exchange(queue.shrank_at, never) != never;
    queue.sent += cost;
    queue.at_most_waiting += cost;
    queue.sent_in_window += cost;

    if (!gauges_.next_receipt || (!was_shedding && queue.sent - queue.asked_about < share / 2)) return Verdict::send;
    queue.asked_about = queue.sent;
    receipts_due_[next_number_++] = {peer, queue.sent};
    if (receipts_due_.size() > max_receipts_due) receipts_due_.erase(receipts_due_.begin());
    return Verdict::send_for_receipt;
}

void SendBacklog::survey(Instant now) {
    next_survey_ = now + window;
    // Accounts begin well before anything may be shed, so that the first receipts are back by then.
    busy_ = gauges_.held() > slack / 2;
    if (!busy_) receipts_due_.clear();
    std::erase_if(queues_, [&](const auto& entry) { return !busy_ || now > entry.second.window_end + stuck_lifetime; });
}

bool SendBacklog::has_room(Queue& queue, Instant now) {
    const std::size_t allowance = share + queue.stuck + queue.sent_in_last_window + queue.sent_in_window;
    if (queue.at_most_waiting <= allowance) return true;
    take_receipts();
    const std::size_t held = gauges_.held();
    queue.at_most_waiting = std::min<std::uint64_t>(held, queue.sent - queue.known_gone);
    if (held <= slack || queue.at_most_waiting <= allowance) return true;
    const bool gives_receipts = queue.known_gone > 0;
    if (!queue.is_stuck(gives_receipts ? queue.at_most_waiting : held, now)) return false;
    // Where receipts do come, the last ones were lost with their packets, and the next will settle it.
    if (!gives_receipts) {
        queue.stuck = held;
        queue.stuck_until = now + stuck_lifetime;
    }
    return true;
}

void SendBacklog::collect_receipts() {
    const std::lock_guard lock{mutex_};
    take_receipts();
}

void SendBacklog::take_receipts() {
    if (!gauges_.next_receipt) return;
    while (const std::optional<std::uint32_t> low_bits = gauges_.next_receipt()) {
        const auto due = receipts_due_.extract(next_number_ - static_cast<std::uint32_t>(next_number_ - *low_bits));
        const auto found = due ? queues_.find(due.mapped().peer) : queues_.end();
        if (found == queues_.end()) continue;
        Queue& queue = found->second;
        queue.known_gone = std::clamp(due.mapped().sent, queue.known_gone, queue.sent);
    }
}

void SendBacklog::renumber() {
    const std::lock_guard lock{mutex_};
    take_receipts();
    receipts_due_.clear();
    next_number_ = 0;
}

void SendBacklog::Queue::advance(Instant now) {
    if (now < window_end) return;
    sent_in_last_window = now < window_end + window ? sent_in_window : 0;
    sent_in_window = 0;
    window_end = now + window;
    if (now >= stuck_until) stuck = 0;
}

bool SendBacklog::Queue::is_stuck(std::size_t size, Instant now) {
    constexpr std::size_t real_movement = 8 << 10;  // more than the comings and goings of small packets
    if (shrank_at == never || size + real_movement <= shrank_to) {
        shrank_at = now;
        shrank_to = size;
    }
    return now - shrank_at >= stuck_after;
}

}  // namespace vpn::platform
