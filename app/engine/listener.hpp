#pragma once

#include "app/engine/loop.hpp"
#include "platform/fd.hpp"
#include "platform/io/kernel.hpp"

namespace vpn::app {

/// Accepts connections, one a turn. When descriptors run short or memory runs out, it leaves them waiting and tries
/// again soon.
class Listener {
public:
    /// `accepted` may destroy the listener.
    Listener(asio::io_context& context, platform::Fd socket, platform::Kernel& kernel,
             std::function<void(platform::Fd)> accepted);

private:
    Watch::Next accept_one(platform::Kernel& kernel, const std::function<void(platform::Fd)>& accepted);

    platform::Fd socket_;
    platform::FirstFailure first_failure_;
    Watch watch_;
    Timer retry_;
};

}  // namespace vpn::app
