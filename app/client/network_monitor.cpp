#include "app/client/network_monitor.hpp"

#include "core/base/log.hpp"

namespace vpn::app {
namespace {

/// Joining a network is an address and then some routes, all within a moment.
constexpr Duration network_settling_time = 50ms;

}  // namespace

NetworkMonitor::NetworkMonitor(asio::io_context& io, std::function<void()> on_change, std::function<void()> on_undone)
    : settled_{io, std::move(on_change)}, undone_{io, std::move(on_undone)}, watch_{io, watcher_.fd(), [this] {
                                                                                        return read_changes();
                                                                                    }} {}

Watch::Next NetworkMonitor::read_changes() {
    const platform::NetworkWatcher::Changes changes = watcher_.read();
    if (changes.resumed) log::info("the machine has been asleep");
    if ((changes.network || changes.resumed) && settled_.deadline() == never) settled_.set_after(network_settling_time);
    if (changes.setup_undone && undone_.deadline() == never) undone_.set_after(network_settling_time);
    return Watch::Next::wait;
}

}  // namespace vpn::app
