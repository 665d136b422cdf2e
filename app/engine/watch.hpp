#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace asio {
class io_context;
}

namespace vpn::app {

/// Gives a descriptor turns on a context's thread, and is used from that thread only. It does not own the descriptor,
/// which must outlive it. No callback runs after destruction, and any callback may destroy it.
class Watch {
public:
    /// What a turn of reading left behind.
    enum class Next : std::uint8_t {
        wait,   ///< nothing, as far as it knows; a mistake costs no wake-up, because waiting checks again
        again,  ///< more than its budget: continue after the others have had their turns
        pause,  ///< no more turns until resume()
    };

    /// The first turn comes soon, whether or not there is anything to read.
    Watch(asio::io_context& context, int fd, std::function<Next()> read_turn);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    /// Does nothing unless paused.
    void resume();
    /// Calls back once, when the descriptor can be written or has failed.
    void when_writable(std::function<void()> callback);

private:
    class State;
    std::shared_ptr<State> state_;
};

}  // namespace vpn::app
