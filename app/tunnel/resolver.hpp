#pragma once

#include <functional>
#include <memory>

#include "core/tunnel/messages.hpp"

namespace asio {
class io_context;
}

namespace vpn::app {

/// Blocks for as long as the resolver takes. The addresses come best first.
input::Resolved resolve_name(const effect::Resolve& order);

/// Looks each name up on a thread of its own. They are detached, so that a dead DNS server cannot hold up an exit.
class Resolver {
public:
    /// `deliver` is called from the loop, and not once this is gone.
    Resolver(asio::io_context& io, std::function<void(const input::Resolved&)> deliver);
    ~Resolver();

    void start(const effect::Resolve& order);

private:
    struct Mailbox;
    std::shared_ptr<Mailbox> mailbox_;
};

}  // namespace vpn::app
