#include "app/engine/listener.hpp"

#include <fcntl.h>

#include "core/base/log.hpp"
#include "platform/files.hpp"
#include "platform/process/child.hpp"

namespace vpn::app {

Listener::Listener(asio::io_context& context, platform::Fd socket, platform::Kernel& kernel,
                   std::function<void(platform::Fd)> accepted)
    : socket_{std::move(socket)},
      watch_{context, socket_.get(),
             [this, &kernel, accepted = std::move(accepted)] { return accept_one(kernel, accepted); }},
      retry_{context, [this] { watch_.resume(); }} {
    ::fcntl(socket_.get(), F_SETFL, O_NONBLOCK);
}

Watch::Next Listener::accept_one(platform::Kernel& kernel, const std::function<void(platform::Fd)>& accepted) {
    const auto result =
        platform::has_spare_descriptors(socket_) ? static_cast<int>(kernel.accept(socket_.get())) : -EMFILE;
    if (result >= 0) {
        accepted(platform::Fd{result});
        return Watch::Next::again;
    }
    if (result == -EAGAIN || result == -ECONNABORTED) return Watch::Next::wait;

    if (first_failure_(-result)) {
        log::warning("cannot accept a TCP connection: {}{}", platform::describe_errno(-result),
                     result == -EMFILE ? "; raise the limit with 'ulimit -n' or LimitNOFILE=" : "");
    }
    // The connection is still queued, so waiting for the socket would spin.
    retry_.set_after(100ms);
    return Watch::Next::pause;
}

}  // namespace vpn::app
