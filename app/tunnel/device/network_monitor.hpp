#pragma once

#include <functional>

#include "app/engine/timer.hpp"
#include "app/engine/watch.hpp"
#include "platform/net/network_watcher.hpp"

namespace vpn::app {

class TunnelDevice;

/// Has the device repaired when another program undoes its setup. Calls `on_change` once for each burst of changes to
/// the host's other addresses and routes, and on waking from suspend.
class NetworkMonitor {
public:
    NetworkMonitor(asio::io_context& io, TunnelDevice& device, std::function<void()> on_change);

private:
    Watch::Next read_changes();

    TunnelDevice& device_;
    platform::NetworkWatcher watcher_;
    Timer settled_;
    Timer undone_;
    Watch watch_;
};

}  // namespace vpn::app
