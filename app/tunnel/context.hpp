#pragma once

#include <functional>
#include <string_view>

#include "core/config/config.hpp"
#include "core/config/keys.hpp"
#include "core/status/tunnel_control.hpp"

namespace asio {
class io_context;
}
namespace vpn::platform {
class Host;
}

namespace vpn::app {

class AddressBook;
class Operations;
class Prompter;

struct TunnelSetup {
    Config config;
    Keys keys;
};

/// What a role may ask of the process that runs it. To end with a fault, throw an Error from any handler on the loop:
/// the role is stopped, the message is logged, and its code is the exit status.
class TunnelProcess {
public:
    virtual ~TunnelProcess() = default;

    /// The tunnel carries traffic; a server listens. Tells Operations.
    virtual void connected() = 0;
    /// Stops the role, from the loop, and exits with status 0. `cause` becomes the scripts' $signal.
    virtual void finish(std::string_view cause) = 0;
    /// Gives `apply` the configuration and keys as they now are on disk, with the helper's policy made to match.
    /// If they are bad, or `apply` throws an Error, the old policy is put back and the Error passed on.
    virtual void reread(const std::function<void(TunnelSetup)>& apply) = 0;
    /// As SIGHUP: rereads, and then, from the loop, stops the role and starts a new one. Throws as reread() does.
    virtual void restart() = 0;
    /// From restart() until the old role has gone. Meanwhile reread() refuses.
    [[nodiscard]] virtual bool is_restarting() const = 0;
};

/// All that a role works with; it outlives the role. The loop runs the handlers of Host::run_script, which may come
/// after the role has gone.
struct TunnelContext {
    asio::io_context& io;
    platform::Host& host;
    Operations& operations;
    TunnelProcess& process;
    Prompter& prompter;
    AddressBook& addresses;
    const Config& config;
    const Keys& keys;
};

/// One side of a tunnel: the single peer or the server. Operations is attached to it from start() until it has stopped.
class TunnelRole : public TunnelControl {
public:
    /// Opens the device and the links. Calls Operations::ready() or TunnelProcess::connected() when that is done.
    virtual void start() = 0;
    /// SIGUSR1.
    virtual void reconnect() = 0;
    /// Tells the peers, closes the device and calls `stopped`, at once or soon. Called once, also after start() or a
    /// handler threw. `cause` is the scripts' $signal: "sigterm", "sigint", "sighup", "error" or one given to finish().
    virtual void stop(std::string_view cause, std::function<void()> stopped) = 0;
};

}  // namespace vpn::app
