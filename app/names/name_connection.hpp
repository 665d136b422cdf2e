#pragma once

#include <functional>
#include <optional>

#include "app/names/name_exchange.hpp"

namespace vpn::app {

/// A client's TCP connection, whose DNS queries are read and answered one at a time. It ends at anything that is no
/// query, when the client does not take an answer, and when it asks nothing for `idle`.
class NameConnection {
public:
    using Reply = std::function<void(Bytes answer)>;
    /// Replies at once, or starts an exchange that will.
    using Resolve = std::function<void(Bytes query, std::optional<NameExchange>& exchange, const Reply& reply)>;

    /// `done` is called from the loop, and must destroy this.
    NameConnection(asio::io_context& io, platform::Fd socket, Duration idle, Resolve resolve,
                   std::function<void()> done);

private:
    Watch::Next read_query();
    void reply(Bytes answer);
    Watch::Next end();

    platform::Fd socket_;
    Duration idle_;
    Resolve resolve_;
    FramedMessage query_;
    bool is_answering_ = false;
    std::optional<NameExchange> exchange_;
    Timer timer_;
    Watch watch_;
};

}  // namespace vpn::app
