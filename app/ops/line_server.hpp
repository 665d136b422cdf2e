#pragma once

#include <functional>
#include <memory>

#include "app/engine/loop.hpp"
#include "core/status/dialogue.hpp"
#include "platform/fd.hpp"

namespace vpn::app {

class LineConnection;

struct LineLimits {
    /// When they are all taken, the oldest caller that may not stay makes room; failing that, the new one is refused.
    std::size_t callers = 16;
    std::size_t line_length = 8192;
    /// Bytes waiting behind the text that is being sent. A caller that falls further behind is dropped.
    std::size_t backlog = std::size_t{1} << 20;
    /// For the whole of a visit, unless the caller is allowed to stay; then for each pause in taking our output.
    Duration patience = 10s;
};

/// Serves a non-blocking listener with a Dialogue for each caller. It never blocks, and handles a caller's next line
/// only when the reply to the last has been taken.
class LineServer {
public:
    using DialogueMaker = std::function<std::unique_ptr<Dialogue>(Caller&)>;
    /// Returns whether the owner of that connected socket is welcome.
    using Gate = std::function<bool(int socket)>;

    LineServer(asio::io_context& io, platform::Fd listener, DialogueMaker make_dialogue, Gate gate = {},
               LineLimits limits = {});

private:
    Watch::Next accept();
    bool make_room();

    asio::io_context& io_;
    platform::Fd listener_;
    DialogueMaker make_dialogue_;
    Gate gate_;
    LineLimits limits_;
    Watch watch_{io_, listener_.get(), [this] { return accept(); }};
    Timer pause_{io_, [this] { watch_.resume(); }};
    std::vector<std::shared_ptr<LineConnection>> connections_;
};

/// The same for one socket that is connected already, for as long as the result is kept.
[[nodiscard]] std::shared_ptr<Caller> serve_connected(asio::io_context& io, platform::Fd socket,
                                                      const LineServer::DialogueMaker& make_dialogue,
                                                      const LineLimits& limits = {});

}  // namespace vpn::app
