#include "app/engine/watch.hpp"

#include <asio/io_context.hpp>
#include <asio/posix/basic_stream_descriptor.hpp>
#include <asio/post.hpp>

namespace vpn::app {

class Watch::State : public std::enable_shared_from_this<State> {
public:
    State(asio::io_context& context, int fd, std::function<Next()> read_turn)
        : descriptor_{context, fd}, read_turn_{std::move(read_turn)} {}

    void stop() { descriptor_.release(); }

    void resume() {
        if (std::exchange(paused_, false)) schedule(Next::again);
    }

    void when_writable(std::function<void()> callback) {
        descriptor_.async_wait(Descriptor::wait_write,
                               [self = shared_from_this(), callback = std::move(callback)](std::error_code) {
                                   if (self->descriptor_.is_open()) callback();
                               });
    }

private:
    using Descriptor = asio::posix::basic_stream_descriptor<asio::io_context::executor_type>;

    void schedule(Next next) {
        switch (next) {
            case Next::wait:
                // An error on the descriptor ends the wait like anything else; the turn's own read will name it.
                descriptor_.async_wait(Descriptor::wait_read,
                                       [self = shared_from_this()](std::error_code) { self->take_turn(); });
                break;
            case Next::again:
                asio::post(descriptor_.get_executor(), [self = shared_from_this()] { self->take_turn(); });
                break;
            case Next::pause: paused_ = true; break;
        }
    }

    void take_turn() {
        if (!descriptor_.is_open()) return;
        const Next next = read_turn_();
        if (descriptor_.is_open()) schedule(next);
    }

    Descriptor descriptor_;
    std::function<Next()> read_turn_;
    bool paused_ = true;
};

Watch::Watch(asio::io_context& context, int fd, std::function<Next()> read_turn)
    : state_{std::make_shared<State>(context, fd, std::move(read_turn))} {
    state_->resume();
}

Watch::~Watch() {
    state_->stop();
}

void Watch::resume() {
    state_->resume();
}

void Watch::when_writable(std::function<void()> callback) {
    state_->when_writable(std::move(callback));
}

}  // namespace vpn::app
