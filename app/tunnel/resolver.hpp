#pragma once

#include <functional>
#include <memory>

#include "app/names/direct_lookup.hpp"
#include "core/tunnel/messages.hpp"

namespace vpn::platform {
class Host;
}

namespace vpn::app {

/// Blocks for as long as the resolver takes. The addresses come best first.
input::Resolved resolve_name(const effect::Resolve& order);

/// Looks each name up around the tunnel, or else on a thread of its own. Those are detached, so that a dead DNS server
/// cannot hold up an exit.
class Resolver {
public:
    /// `deliver` is called from the loop, and not once this is gone.
    Resolver(asio::io_context& io, platform::Host& host, std::function<void(const input::Resolved&)> deliver);
    ~Resolver();

    void start(const effect::Resolve& order);

private:
    void ask_around(const effect::Resolve& order);

    struct Mailbox;
    platform::Host& host_;
    std::shared_ptr<Mailbox> mailbox_;
    std::map<Ticket, DirectLookup> around_;
};

}  // namespace vpn::app
