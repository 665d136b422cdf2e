#pragma once

#include <functional>
#include <memory>

#include "core/base/time.hpp"

namespace asio {
class io_context;
}

namespace vpn::app {

/// Calls back once, on the context's thread, when a deadline has passed. Use it from that thread only.
/// After set(), cancel() or destruction an earlier deadline never fires, even if it was already due. The callback
/// may set or destroy the timer. Time spent in suspend counts, and is noticed within a few seconds of resuming.
class Timer {
public:
    Timer(asio::io_context& context, std::function<void()> on_expiry);
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer();

    /// Replaces the deadline; `never` cancels. Cheap when the deadline stays or moves later.
    void set(Instant deadline);
    void set_after(Duration delay);
    void cancel() { set(never); }
    /// `never` while it is not running, and so also inside the callback.
    [[nodiscard]] Instant deadline() const;

private:
    class State;
    std::shared_ptr<State> state_;
};

}  // namespace vpn::app
