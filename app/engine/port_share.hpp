#pragma once

#include <list>
#include <map>

#include "app/engine/listener.hpp"
#include "app/engine/tcp_relay.hpp"
#include "core/server/gate.hpp"

namespace vpn::app {

struct ShareLimits {
    WaitingRoom::Limits undecided{.total = 512, .per_sender = 256, .protection = 0s};
    Duration silence = 10s;  ///< after which a caller is taken for one that waits to be spoken to
    std::size_t relays = 512;
    std::size_t relays_per_sender = 128;
    Duration patience_for_each = 5s;  ///< of the other server's addresses but the last
    Duration idle = 5min;
};

/// Lets another server have the TCP connections that are not OpenVPN's:
///   accept -> read up to three bytes -> hand over to the tunnel, or join to that server by a TcpRelay
/// It runs on the control thread, so it takes no task of its own and none of the workers' time. Beyond a limit, the
/// oldest undecided connection is closed, and a new relay is refused.
class PortShare {
public:
    /// Takes a connection of OpenVPN's, with the bytes that have been read from it.
    using Tunnelled = std::function<void(platform::Fd socket, const Endpoint& caller, Bytes start)>;
    /// Is told who is behind a relay's source before a byte passes, and at its end that nobody is. It must not throw.
    using Note = std::function<void(const Endpoint& source, const std::optional<Endpoint>& caller)>;

    /// `server` lists the addresses of the other server, best first.
    PortShare(asio::io_context& io, std::vector<Endpoint> server, Note note, const ShareLimits& limits = {});
    ~PortShare();

    void add_listener(platform::Fd socket, Tunnelled tunnelled);

private:
    struct Newcomer {
        platform::Fd socket;
        Endpoint caller;
        Tunnelled tunnelled;
        Buffer start;
    };
    struct Relayed {
        std::optional<Endpoint> source;  ///< once the server has accepted
        std::optional<TcpRelay> relay;
    };

    void meet(platform::Fd socket, const Tunnelled& tunnelled);
    Watch::Next read_start(WaitingRoom::Id id);
    void end_silence();
    Newcomer take(WaitingRoom::Id id);
    void relay(Newcomer newcomer);

    asio::io_context& io_;
    std::vector<Endpoint> server_;
    Note note_;
    ShareLimits limits_;
    WaitingRoom room_{limits_.undecided};
    WaitingRoom::Id next_id_ = 0;
    std::map<WaitingRoom::Id, Newcomer> newcomers_;
    std::map<WaitingRoom::Id, Watch> watches_;  ///< of their sockets
    std::multimap<IpAddress, Relayed> relays_;  ///< by sender
    Timer silence_{io_, [this] { end_silence(); }};
    std::list<Listener> listeners_;
};

}  // namespace vpn::app
