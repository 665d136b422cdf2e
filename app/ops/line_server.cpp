#include "app/ops/line_server.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/post.hpp>
#include <deque>

#include "app/engine/loop.hpp"
#include "core/base/log.hpp"
#include "crypto/secret.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

using LineSocket = asio::posix::stream_descriptor;

/// Waits without keeping `owner` alive, so that a wait never outlasts its server.
template <typename Owner>
void when_line_socket_ready(LineSocket& socket, LineSocket::wait_type what, Owner& owner, void (Owner::*step)()) {
    socket.async_wait(what, [weak = owner.weak_from_this(), step](std::error_code error) {
        if (const auto self = weak.lock(); self && !error) (*self.*step)();
    });
}

class LineConnection final : public Caller, public std::enable_shared_from_this<LineConnection> {
public:
    LineConnection(asio::io_context& io, platform::Fd socket, const LineLimits& limits)
        : io_{io}, socket_{io, socket.release()}, limits_{limits}, timer_{io, [this] { close(); }} {}

    void start(const LineServer::DialogueMaker& make_dialogue) {
        timer_.set_after(limits_.patience);
        dialogue_ = make_dialogue(*this);
        later(&LineConnection::read);
    }

    [[nodiscard]] bool is_open() const { return socket_.is_open(); }
    [[nodiscard]] bool has_ended() const { return !dialogue_; }
    [[nodiscard]] bool may_stay() const { return may_stay_; }

    void send(std::string text) override {
        if (!is_open() || hanging_up_) return;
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
        if (is_open()) socket_.release();
        close();
    }

    void allow_to_stay() override {
        may_stay_ = true;
        if (output_.empty()) timer_.cancel();
    }

    void close() {
        std::error_code ignored;
        socket_.close(ignored);
        timer_.cancel();
        output_.clear();
        // The dialogue may be the one that is calling.
        later(&LineConnection::end_dialogue);
    }

private:
    void later(void (LineConnection::*step)()) {
        asio::post(io_, [weak = weak_from_this(), step] {
            if (const auto self = weak.lock()) (*self.*step)();
        });
    }

    void end_dialogue() {
        if (const std::unique_ptr<Dialogue> ended = std::move(dialogue_)) ended->handle_hang_up();
    }

    /// One line or one read a turn, so that a talkative caller delays nothing else.
    void read() {
        if (!is_open() || hanging_up_) return;
        if (!output_.empty()) {
            read_when_drained_ = true;
            return;
        }
        const std::size_t end = input_.find('\n');
        if (std::min(end, input_.size()) > limits_.line_length) return close();
        if (end == crypto::SecretText::npos) return receive();

        std::string_view line{input_.data(), end};
        if (line.ends_with('\r')) line.remove_suffix(1);
        later(&LineConnection::read);
        const crypto::SecretText taken{line};
        crypto::wipe(input_.data(), end);
        input_.erase(0, end + 1);
        dialogue_->handle_line(taken);
    }

    void receive() {
        constexpr std::size_t chunk = 4096;
        const std::size_t held = input_.size();
        input_.resize(held + chunk);
        const ssize_t count = ::recv(socket_.native_handle(), &input_[held], chunk, MSG_DONTWAIT);
        input_.resize(held + std::max<ssize_t>(count, 0));
        if (count > 0) return later(&LineConnection::read);
        if (count == 0 || errno != EAGAIN) return close();
        when_line_socket_ready(socket_, LineSocket::wait_read, *this, &LineConnection::read);
    }

    void write() {
        while (!output_.empty()) {
            const std::string_view rest = std::string_view{output_.front()}.substr(sent_);
            const ssize_t count =
                ::send(socket_.native_handle(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
            if (count < 0 && errno == EAGAIN) {
                if (may_stay_) timer_.set_after(limits_.patience);
                return when_line_socket_ready(socket_, LineSocket::wait_write, *this, &LineConnection::write);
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
        if (std::exchange(read_when_drained_, false)) later(&LineConnection::read);
    }

    asio::io_context& io_;
    LineSocket socket_;
    LineLimits limits_;
    Timer timer_;
    crypto::SecretText input_;  ///< passwords pass through it
    std::deque<std::string> output_;
    std::size_t sent_ = 0;     ///< of the first text in `output_`
    std::size_t backlog_ = 0;  ///< the size of the others
    bool read_when_drained_ = false;
    bool hanging_up_ = false;
    bool may_stay_ = false;
    std::unique_ptr<Dialogue> dialogue_;
};

}  // namespace

class LineServer::Acceptor : public std::enable_shared_from_this<Acceptor> {
public:
    Acceptor(asio::io_context& io, platform::Fd listener, DialogueMaker make_dialogue, Gate gate, LineLimits limits)
        : io_{io},
          listener_{io, listener.release()},
          make_dialogue_{std::move(make_dialogue)},
          gate_{std::move(gate)},
          limits_{limits},
          pause_{io, [this] { wait(); }} {}

    void wait() { when_line_socket_ready(listener_, LineSocket::wait_read, *this, &Acceptor::accept); }

private:
    void accept() {
        platform::Fd socket{::accept4(listener_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)};
        if (!socket && errno != EAGAIN && errno != ECONNABORTED) {
            // Out of descriptors, most likely. The listener stays readable, so waiting on it now would spin.
            log::limited(log::Level::warning, "{}", platform::os_error("accept a local client").what());
            return pause_.set_after(1s);
        }
        wait();
        if (!socket || (gate_ && !gate_(socket.get())) || !make_room()) return;
        connections_.push_back(std::make_shared<LineConnection>(io_, std::move(socket), limits_));
        connections_.back()->start(make_dialogue_);
    }

    bool make_room() {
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

    asio::io_context& io_;
    LineSocket listener_;
    DialogueMaker make_dialogue_;
    Gate gate_;
    LineLimits limits_;
    Timer pause_;
    std::vector<std::shared_ptr<LineConnection>> connections_;
};

LineServer::LineServer(asio::io_context& io, platform::Fd listener, DialogueMaker make_dialogue, Gate gate,
                       LineLimits limits)
    : acceptor_{
          std::make_shared<Acceptor>(io, std::move(listener), std::move(make_dialogue), std::move(gate), limits)} {
    acceptor_->wait();
}

LineServer::~LineServer() = default;

std::shared_ptr<Caller> serve_connected(asio::io_context& io, platform::Fd socket,
                                        const LineServer::DialogueMaker& make_dialogue, const LineLimits& limits) {
    const auto connection = std::make_shared<LineConnection>(io, std::move(socket), limits);
    connection->start(make_dialogue);
    return connection;
}

}  // namespace vpn::app
