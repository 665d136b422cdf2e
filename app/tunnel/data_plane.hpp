#pragma once

#include <string>

#include "app/engine/engine.hpp"
#include "app/tunnel/context.hpp"
#include "app/tunnel/device/tunnel_device.hpp"
#include "core/data/switchboard.hpp"

namespace vpn::app {

/// The switchboard, the workers and the device, made as the configuration says.
class DataPlane {
public:
    /// A deleted device is made again, so `handlers.device_lost` is not used.
    DataPlane(TunnelContext& context, EngineHandlers handlers);

    Switchboard& switchboard() { return switchboard_; }
    [[nodiscard]] const Switchboard& switchboard() const { return switchboard_; }
    Engine& engine() { return engine_; }
    TunnelDevice& device() { return device_; }

    /// Opens config.listeners and gives them to the engine. Throws Error, such as for a port in use.
    void listen();
    /// Takes what a reload may change, such as client-to-client.
    void reconfigure(const Config& config);
    /// Logs the line that says what protects the traffic and which offloads are on, unless it is the same as last time.
    /// Call it with the device and a link open. `cipher` is empty on a server, whose clients each agree their own.
    void announce(const std::string& cipher = {});
    /// With the device, addresses, offloads, traffic and drops filled in, and the expiry dates of `keys`.
    [[nodiscard]] TunnelReport report(const Keys& keys) const;

private:
    TunnelContext& context_;
    std::size_t threads_;
    Switchboard switchboard_;
    Engine engine_;
    TunnelDevice device_;
    std::string announced_;
};

}  // namespace vpn::app
