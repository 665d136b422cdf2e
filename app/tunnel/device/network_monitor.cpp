#include "app/tunnel/device/network_monitor.hpp"

#include "app/tunnel/device/tunnel_device.hpp"
#include "core/base/log.hpp"

namespace vpn::app {
namespace {

/// Joining a network is an address and then some routes, all within a moment.
constexpr Duration network_settling_time = 50ms;

}  // namespace

NetworkMonitor::NetworkMonitor(asio::io_context& io, TunnelDevice& device, std::function<void()> on_change)
    : device_{device},
      settled_{io, std::move(on_change)},
      undone_{io, [this] { device_.repair(); }},
      watch_{io, watcher_.fd(), std::bind_front(&NetworkMonitor::read_changes, this)} {}

Watch::Next NetworkMonitor::read_changes() {
    // The removal of a device that has just been closed is no news either.
    if (device_.index() != 0) watcher_.ignore_device(device_.index());
    const platform::NetworkWatcher::Changes changes = watcher_.read();
    if (changes.resumed) log::info("the machine has been asleep");
    if ((changes.network || changes.resumed) && settled_.deadline() == never) settled_.set_after(network_settling_time);
    if (changes.setup_undone && undone_.deadline() == never) undone_.set_after(network_settling_time);
    return Watch::Next::wait;
}

}  // namespace vpn::app
