#pragma once

#include <functional>
#include <memory>
#include <string>

#include "app/tunnel/context.hpp"
#include "core/data/path.hpp"
#include "core/dial/failover.hpp"

namespace vpn::app {

class Engine;

/// Finds a way to the peer: resolves, connects, negotiates with proxies, and on failure moves over the addresses and
/// `remote` lines with back-off. It engages the kill switch once the names are resolved. When the tries allowed are
/// used up it throws an Error with ExitCode::unreachable on the loop.
class Dialer {
public:
    struct Handlers {
        /// A link to config.connections[entry] is open. Answer, in time, with succeeded() or redial().
        std::function<void(const Path&, std::size_t entry)> dialled;
        /// Optional. Progress, for Operations::set_state.
        std::function<void(TunnelState, std::string_view reason)> progress;
        /// Optional. Packets are about to go to an address that is new in servers().
        std::function<void()> new_server;
        /// Optional. Every remote has failed, and some name did not resolve.
        std::function<void()> names_failing;
    };

    Dialer(TunnelContext& context, Engine& engine, Handlers handlers);
    ~Dialer();

    /// Dials the current address, from the loop: at first that of the first remote, later the one that last worked.
    void dial();
    /// The last link came to nothing: dials again, after a pause if one is due or the server asked for one.
    void redial(Failover::Advance advance, std::string_view reason, std::optional<Seconds> pause = std::nullopt);
    /// The link last dialled, or an older one, carries the tunnel. Stops any dialling and resets the back-off.
    void succeeded(const Path& path);
    void cancel();
    /// The network has changed: cuts short a pause, or a connection attempt made on the old network.
    void hurry();
    /// Logs why the dialling fails, and reports it as progress. A reason is a warning only once between successes.
    void complain(const std::string& reason);
    /// Closes a link that was dialled. A UDP socket with a fixed port stays, and serves the next attempt.
    void close(LinkId link);

    /// Whether there is anywhere else to try.
    [[nodiscard]] bool has_alternative() const;
    /// For messages: what was last dialled, such as "192.0.2.1:1194".
    [[nodiscard]] const std::string& target() const;
    /// The peer or proxy behind a path, as scripts and reports should see it.
    [[nodiscard]] Endpoint outer_endpoint(const Path& path) const;
    /// Every address that has been dialled.
    [[nodiscard]] const std::vector<IpAddress>& servers() const;
    /// Whether this link's packets would now have to leave from another address, which a TCP connection cannot survive.
    [[nodiscard]] bool is_stranded(const Path& path) const;

private:
    class Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace vpn::app
