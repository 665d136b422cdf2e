#include "platform/io/udp/send_backlog.hpp"

namespace vpn::platform {

bool SendBacklog::admits(std::size_t cost, Instant now) {
    const std::lock_guard lock{mutex_};
    advance(now);
    const std::size_t allowance = slack + stuck_ + sent_in_last_window_ + sent_in_window_;
    if (at_most_waiting_ > allowance) at_most_waiting_ = measure_();
    if (at_most_waiting_ > allowance) {
        if (!is_stuck(now)) return false;
        stuck_ = at_most_waiting_;
        stuck_until_ = now + stuck_lifetime;
    }
    shrank_at_ = never;
    at_most_waiting_ += cost;
    sent_in_window_ += cost;
    return true;
}

void SendBacklog::advance(Instant now) {
    if (now < window_end_) return;
    sent_in_last_window_ = now < window_end_ + window ? sent_in_window_ : 0;
    sent_in_window_ = 0;
    window_end_ = now + window;
    if (now >= stuck_until_) stuck_ = 0;
}

bool SendBacklog::is_stuck(Instant now) {
    constexpr std::size_t real_movement = 8 << 10;  // more than the comings and goings of small packets
    if (shrank_at_ == never || at_most_waiting_ + real_movement < shrank_to_) {
        shrank_at_ = now;
        shrank_to_ = at_most_waiting_;
    }
    return now - shrank_at_ >= stuck_after;
}

}  // namespace vpn::platform
