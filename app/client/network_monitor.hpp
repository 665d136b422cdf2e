#pragma once

#include <functional>

#include "app/engine/timer.hpp"
#include "app/engine/watch.hpp"
#include "platform/net/network_watcher.hpp"

namespace vpn::app {

/// Calls back once for each burst of changes to the host's addresses and routes, and on waking from suspend.
/// `on_undone` follows changes to what the tunnel itself has set up.
class NetworkMonitor {
public:
    NetworkMonitor(asio::io_context& io, std::function<void()> on_change, std::function<void()> on_undone);

    void ignore_device(int index) { watcher_.ignore_device(index); }

private:
    Watch::Next read_changes();

    platform::NetworkWatcher watcher_;
    Timer settled_;
    Timer undone_;
    Watch watch_;
};

}  // namespace vpn::app
