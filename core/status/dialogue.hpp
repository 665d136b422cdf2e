#pragma once

#include <string>
#include <string_view>

#include "core/status/tunnel_control.hpp"

/// The shape that the local channels share: control socket, management and metrics. None of them does I/O itself.
namespace vpn {

/// The far end of a local connection.
class Caller {
public:
    virtual ~Caller() = default;

    virtual void send(std::string text) = 0;
    /// Once all that was sent has left. No further line is handled.
    virtual void hang_up() = 0;
    /// Keeps the connection open until the process ends, so that its closing tells of that.
    virtual void hang_up_at_exit() = 0;
    /// Lifts the time limit that every connection starts with.
    virtual void allow_to_stay() = 0;
};

/// One caller's conversation.
class Dialogue {
public:
    virtual ~Dialogue() = default;

    /// Without its line end.
    virtual void handle_line(std::string_view line) = 0;
};

enum class Signal : std::uint8_t { hup, interrupt, term, usr1, usr2 };

/// The tunnel and the process around it, as a dialogue sees them. Its reports are complete.
class ControlledProcess : public TunnelControl {
public:
    /// Acts, a little later, as if the signal had come.
    virtual void signal(Signal signal) = 0;
    [[nodiscard]] virtual UnixTime unix_now() const = 0;
    /// As in "2025-01-31 09:00:00".
    [[nodiscard]] virtual std::string local_time(UnixTime time) const = 0;
};

/// Drops the clients that have this name, as given or as a status shows it, or this ADDRESS:PORT. Returns how many.
std::size_t kick_clients(TunnelControl& tunnel, std::string_view name_or_address);

}  // namespace vpn
