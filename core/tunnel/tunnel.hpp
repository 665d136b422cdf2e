#pragma once

#include "core/data/switchboard.hpp"
#include "core/peering/peering.hpp"
#include "core/server/events.hpp"
#include "core/tunnel/messages.hpp"

namespace vpn {

class Server;
namespace doctor {
struct Subject;
}

/// One run of one configuration, in any role, without I/O. A driver gives it inputs and the time, carries out the
/// effects that it gives back, and keeps one timer; whatever can take time comes back as an input. So the simulator and
/// the fuzzer drive the same object that ships.
///
///   held -> unlocking the keys -> opening plugins -> binding -> logging in -> preparing the device -> running
///   -> stopping -> Exit, Restart
///
/// It decides nothing that one of its parts owns: Dial an attempt, Logins a login, Device the order of the host's
/// changes and their scripts, Admission the questions about a client, Reload the live Config. It passes news between
/// them and the Peering, which speaks the protocol. Whether it dials or listens has no bearing on which side of TLS it
/// takes. Its state is worked out from theirs, and never stored.
class Tunnel {
public:
    /// Sees the Peering's events first. `on_client` may return true to answer a question in Admission's place.
    struct Observer {
        std::function<void(const peering::Event&)> on_peering;
        std::function<bool(const server::Event&)> on_client;
    };

    /// The references must outlive it. It does nothing before input::Start.
    Tunnel(std::shared_ptr<const Config> config, Memory memory, Machine& machine, Switchboard& switchboard,
           Transmitter& transmitter, Instant now, Observer observer = {});
    ~Tunnel();

    /// Never throws: a fault ends the tunnel with an Exit. It may be called while effects are being carried out.
    void handle(const Input& input, Instant now);
    std::optional<Effect> poll();
    [[nodiscard]] Instant next_timeout() const;

    /// Without what only the driver knows: name, pid, offloads and the drops outside the protocol.
    [[nodiscard]] TunnelReport report(bool with_clients, Instant now) const;
    /// For `vpn doctor`, given the driver's whole report.
    [[nodiscard]] doctor::Subject examine(const TunnelReport& report, UnixTime now) const;
    [[nodiscard]] const Config& config() const;
    /// Whether a TCP listener should read what this caller sends. Poll for effects afterwards.
    bool admits(std::size_t listener, const Endpoint& caller);
    /// Null unless it is a TLS server that has started.
    Server* server();

private:
    class Parts;
    std::unique_ptr<Parts> parts_;
};

SwitchboardOptions switchboard_options(const Config& config);

}  // namespace vpn
