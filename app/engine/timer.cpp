#include "app/engine/timer.hpp"

#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>

#include "platform/clock.hpp"

namespace vpn::app {

class Timer::State : public std::enable_shared_from_this<State> {
public:
    State(asio::io_context& context, std::function<void()> on_expiry)
        : alarm_{context}, on_expiry_{std::move(on_expiry)} {}

    [[nodiscard]] Instant deadline() const { return deadline_; }

    void set(Instant deadline) {
        deadline_ = deadline;
        if (deadline == never) {
            disarm();
        } else if (deadline < alarm_at_) {
            arm();
        }
    }

private:
    /// Asio's clock stands still during suspend and ours does not, so a long wait is taken in steps.
    static constexpr Duration longest_step = 5s;

    void disarm() {
        ++generation_;
        alarm_at_ = never;
        alarm_.cancel();
    }

    void arm() {
        const Instant now = platform::now();
        alarm_at_ = std::clamp(deadline_, now, now + longest_step);
        alarm_.expires_after(alarm_at_ - now);
        // Asio cannot recall a handler that is already queued, hence the generation.
        alarm_.async_wait([weak = weak_from_this(), generation = ++generation_](std::error_code) {
            const auto self = weak.lock();
            if (self && self->generation_ == generation) self->ring();
        });
    }

    void ring() {
        if (platform::now() < deadline_) return arm();
        alarm_at_ = deadline_ = never;
        on_expiry_();
    }

    asio::steady_timer alarm_;
    std::function<void()> on_expiry_;
    Instant deadline_ = never;
    Instant alarm_at_ = never;
    std::uint64_t generation_ = 0;
};

Timer::Timer(asio::io_context& context, std::function<void()> on_expiry)
    : state_{std::make_shared<State>(context, std::move(on_expiry))} {}

Timer::~Timer() = default;

void Timer::set(Instant deadline) {
    state_->set(deadline);
}

void Timer::set_after(Duration delay) {
    set(platform::now() + delay);
}

Instant Timer::deadline() const {
    return state_->deadline();
}

}  // namespace vpn::app
