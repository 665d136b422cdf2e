#include "app/names/name_exchange.hpp"

#include <arpa/nameser.h>

#include "core/base/log.hpp"
#include "crypto/random.hpp"
#include "platform/clock.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app {
namespace {

/// The codes after which the C library, too, asks its next server.
bool name_server_declined(Bytes answer) {
    const int code = answer[3] & 0x0f;
    return code == ns_r_servfail || code == ns_r_notimpl || code == ns_r_refused;
}

}  // namespace

// The body stays, because resolvers ignore an answer that does not repeat their question.
Buffer turn_into_failure(Buffer query, int code) {
    constexpr int response = 0x80, opcode_and_recursion_desired = 0x79, recursion_available = 0x80;
    query[2] = response | (query[2] & opcode_and_recursion_desired);
    query[3] = recursion_available | code;
    return query;
}

std::size_t FramedMessage::missing() const {
    return 2 + (bytes_.size() < 2 ? 0 : load16(bytes_.data())) - bytes_.size();
}

bool FramedMessage::read_from(const platform::Fd& socket) {
    std::array<std::uint8_t, 4096> chunk;
    while (missing() > 0) {
        const ssize_t size = ::recv(socket.get(), chunk.data(), std::min(chunk.size(), missing()), 0);
        if (size <= 0) return size < 0 && errno == EAGAIN;
        bytes_.insert(bytes_.end(), chunk.begin(), chunk.begin() + size);
    }
    return true;
}

std::optional<Buffer> FramedMessage::take() {
    if (missing() > 0) return std::nullopt;
    return to_buffer(Bytes{std::exchange(bytes_, {})}.subspan(2));
}

bool send_framed(const platform::Fd& socket, Bytes message) {
    Buffer framed;
    Writer{framed}.u16(static_cast<std::uint16_t>(message.size())).bytes(message);
    return ::send(socket.get(), framed.data(), framed.size(), MSG_NOSIGNAL) == std::ssize(framed);
}

NameExchange::NameExchange(asio::io_context& io, Buffer query, std::vector<Endpoint> servers, OpenSocket open_socket,
                           NamePatience patience, std::function<void(Bytes)> done, Transport transport)
    : io_{io},
      query_{std::move(query)},
      own_id_{load16(query_.data())},
      servers_{std::move(servers)},
      open_socket_{std::move(open_socket)},
      patience_for_each_{patience.each},
      deadline_{platform::now() + patience.in_all},
      done_{std::move(done)},
      transport_{transport},
      timer_{io, [this] { ask_next(); }} {
    timer_.set_after(0s);
}

void NameExchange::ask_next() {
    while (asked_ < servers_.size() && platform::now() < deadline_) {
        if (!send_to(servers_[asked_++])) continue;
        const bool is_last = asked_ == servers_.size();
        return timer_.set(is_last ? deadline_ : std::min(deadline_, platform::now() + patience_for_each_));
    }
    Buffer failure = turn_into_failure(std::move(query_), ns_r_servfail);
    finish(failure);
}

bool NameExchange::send_to(const Endpoint& server) try {
    watch_.reset();
    socket_ = {};
    socket_ = open_socket_(server.address.family);
    crypto::fill_random(MutableBytes{query_}.first(2));
    if (socket_ && transport_ == Transport::tcp) {
        const platform::SocketAddress address{server};
        if (::connect(socket_.get(), address.get(), address.size()) != 0 && errno != EINPROGRESS) return false;
        partial_ = {};
        watch_.emplace(io_, socket_.get(), [this] { return read_stream(); });
        watch_->when_writable([this] {
            if (!send_framed(socket_, query_)) ask_next();
        });
        return true;
    }
    if (!socket_ || !platform::connect_udp(socket_.get(), server)) return false;
    if (::send(socket_.get(), query_.data(), query_.size(), 0) < 0) return false;
    watch_.emplace(io_, socket_.get(), [this] { return read_answer(); });
    return true;
} catch (const std::runtime_error& error) {
    log::limited(log::Level::detail, "cannot ask the name server {}: {}", server, error.what());
    return false;
}

Watch::Next NameExchange::read_answer() {
    std::array<std::uint8_t, 65536> room;
    const ssize_t size = ::recv(socket_.get(), room.data(), sizeof room, 0);
    if (size < 0 && errno == EAGAIN) return Watch::Next::wait;
    size < 0 ? ask_next() : judge({room.data(), static_cast<std::size_t>(size)});
    return Watch::Next::again;
}

Watch::Next NameExchange::read_stream() {
    if (!partial_.read_from(socket_)) {
        ask_next();
    } else if (std::optional<Buffer> answer = partial_.take()) {
        judge(*answer);
    }
    return Watch::Next::wait;
}

void NameExchange::judge(MutableBytes answer) {
    if (answer.size() < dns_header_size || !is_dns_response(answer) || load16(answer.data()) != load16(query_.data()))
        return;
    name_server_declined(answer) && asked_ < servers_.size() ? ask_next() : finish(answer);
}

void NameExchange::finish(MutableBytes answer) {
    timer_.cancel();
    watch_.reset();
    socket_ = {};
    store16(answer.data(), own_id_);
    std::exchange(done_, {})(answer);
}

}  // namespace vpn::app
