#include "app/ops/line_server.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <deque>

#include "core/base/log.hpp"
#include "crypto/secret.hpp"
#include "platform/files.hpp"

namespace vpn::app {

class LineConnection final : public Caller, public std::enable_shared_from_this<LineConnection> {
public:
    LineConnection(asio::io_context& io, platform::Fd socket, const LineLimits& limits)
        : io_{io}, socket_{std::move(socket)}, limits_{limits}, timer_{io, [this] { close(); }} {}

    void start(const LineServer::DialogueMaker& make_dialogue) {
        watch_.emplace(io_, socket_.get(), [this] { return read(); });
        timer_.set_after(limits_.patience);
        dialogue_ = make_dialogue(*this);
    }

    [[nodiscard]] bool has_ended() const { return !dialogue_; }
    [[nodiscard]] bool may_stay() const { return may_stay_; }

    void send(std::string text) override {
        if (!watch_ || hanging_up_) return;
        if (backlog_ > limits_.backlog) {
            log::limited(log::Level::warning, "dropped a local client that did not read what it had asked for");
            return close();
        }
        if (!output_.empty()) backlog_ += text.size();
        output_.push_back(std::move(text));
        if (output_.size() == 1) write();
    }

    void hang_up() override {
        hanging_up_ = true;
        if (output_.empty()) close();
    }

    void hang_up_at_exit() override {
        socket_.release();
        close();
    }

    void allow_to_stay() override {
        may_stay_ = true;
        if (output_.empty()) timer_.cancel();
    }

private:
    void close() {
        watch_.reset();
        socket_ = {};
        timer_.cancel();
        output_.clear();
        // The dialogue may be the one that is calling.
        asio::post(io_, [weak = weak_from_this()] {
            const auto self = weak.lock();
            if (const auto ended = self ? std::move(self->dialogue_) : nullptr) ended->handle_hang_up();
        });
    }

    /// One line or one read a turn, so that a talkative caller delays nothing else.
    Watch::Next read() {
        if (hanging_up_ || !output_.empty()) return Watch::Next::pause;
        const std::size_t end = input_.find('\n');
        if (std::min(end, input_.size()) > limits_.line_length) {
            close();
            return Watch::Next::pause;
        }
        if (end == crypto::SecretText::npos) return receive();

        crypto::SecretText line = input_.substr(0, end);
        if (line.ends_with('\r')) line.pop_back();
        crypto::wipe(input_.data(), end);
        input_.erase(0, end + 1);
        dialogue_->handle_line(line);
        return Watch::Next::again;
    }

    Watch::Next receive() {
        constexpr std::size_t chunk = 4096;
        const std::size_t held = input_.size();
        input_.resize(held + chunk);
        const ssize_t count = ::recv(socket_.get(), &input_[held], chunk, MSG_DONTWAIT);
        input_.resize(held + std::max<ssize_t>(count, 0));
        if (count > 0) return Watch::Next::again;
        if (count == 0 || errno != EAGAIN) close();
        return Watch::Next::wait;
    }

    void write() {
        while (!output_.empty()) {
            const std::string_view rest = std::string_view{output_.front()}.substr(sent_);
            const ssize_t count = ::send(socket_.get(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
            if (count < 0 && errno == EAGAIN) {
                if (may_stay_) timer_.set_after(limits_.patience);
                return watch_.value().when_writable([this] { write(); });
            }
            // A caller that has left without waiting for replies still has its lines handled.
            sent_ += count < 0 ? rest.size() : count;
            if (sent_ < output_.front().size()) continue;
            sent_ = 0;
            output_.pop_front();
            if (!output_.empty()) backlog_ -= output_.front().size();
        }
        if (hanging_up_) return close();
        if (may_stay_) timer_.cancel();
        watch_.value().resume();
    }

    asio::io_context& io_;
    platform::Fd socket_;
    std::optional<Watch> watch_;  ///< while it is open
    LineLimits limits_;
    Timer timer_;
    crypto::SecretText input_;  ///< passwords pass through it
    std::deque<std::string> output_;
    std::size_t sent_ = 0;     ///< of the first text in `output_`
    std::size_t backlog_ = 0;  ///< the size of the others
    bool hanging_up_ = false;
    bool may_stay_ = false;
    std::unique_ptr<Dialogue> dialogue_;
};

LineServer::LineServer(asio::io_context& io, platform::Fd listener, DialogueMaker make_dialogue, Gate gate,
                       LineLimits limits)
    : io_{io},
      listener_{std::move(listener)},
      make_dialogue_{std::move(make_dialogue)},
      gate_{std::move(gate)},
      limits_{limits} {}

Watch::Next LineServer::accept() {
    platform::Fd socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)};
    if (!socket && errno != EAGAIN && errno != ECONNABORTED) {
        // Out of descriptors, most likely. The listener stays readable, so waiting on it now would spin.
        log::limited(log::Level::warning, "{}", platform::os_error("accept a local client").what());
        pause_.set_after(1s);
        return Watch::Next::pause;
    }
    if (socket && (!gate_ || gate_(socket.get())) && make_room()) {
        connections_.push_back(std::make_shared<LineConnection>(io_, std::move(socket), limits_));
        connections_.back()->start(make_dialogue_);
    }
    return Watch::Next::wait;
}

bool LineServer::make_room() {
    std::erase_if(connections_, [](const auto& connection) { return connection->has_ended(); });
    if (connections_.size() < limits_.callers) return true;
    const auto oldest = std::ranges::find_if(connections_, [](const auto& each) { return !each->may_stay(); });
    if (oldest == connections_.end()) {
        log::limited(log::Level::warning, "refused a local client: {} are connected already", limits_.callers);
        return false;
    }
    connections_.erase(oldest);
    return true;
}

std::shared_ptr<Caller> serve_connected(asio::io_context& io, platform::Fd socket,
                                        const LineServer::DialogueMaker& make_dialogue, const LineLimits& limits) {
    const auto connection = std::make_shared<LineConnection>(io, std::move(socket), limits);
    connection->start(make_dialogue);
    return connection;
}

}  // namespace vpn::app
