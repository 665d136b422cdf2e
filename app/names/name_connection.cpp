#include "app/names/name_connection.hpp"

#include <utility>

namespace vpn::app {

NameConnection::NameConnection(asio::io_context& io, platform::Fd socket, Duration idle, Resolve resolve,
                               std::function<void()> done)
    : socket_{std::move(socket)},
      idle_{idle},
      resolve_{std::move(resolve)},
      timer_{io, std::move(done)},
      watch_{io, socket_.get(), [this] { return read_query(); }} {
    timer_.set_after(idle_);
}

Watch::Next NameConnection::read_query() {
    if (!query_.read_from(socket_)) return end();
    const std::optional<Buffer> query = query_.take();
    if (!query) return Watch::Next::wait;
    if (!is_dns_query(*query)) return end();
    exchange_.reset();
    is_answering_ = true;
    timer_.cancel();  // an exchange has a deadline of its own
    resolve_(*query, exchange_, [this](Bytes answer) { reply(answer); });
    return is_answering_ ? Watch::Next::pause : Watch::Next::again;
}

void NameConnection::reply(Bytes answer) {
    if (!send_framed(socket_, answer)) return void(end());
    is_answering_ = false;
    timer_.set_after(idle_);
    watch_.resume();
}

Watch::Next NameConnection::end() {
    timer_.set_after(0s);
    return Watch::Next::pause;
}

}  // namespace vpn::app
