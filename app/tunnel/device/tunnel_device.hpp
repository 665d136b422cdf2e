#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "app/engine/timer.hpp"
#include "app/tunnel/context.hpp"
#include "app/tunnel/device/device_plan.hpp"

namespace vpn::app {

class Engine;

/// The device with its addresses, routes, DNS and NAT, and the scripts that go with them.
/// As in OpenVPN these scripts are waited for; the workers carry on meanwhile.
class TunnelDevice {
public:
    TunnelDevice(TunnelContext& context, Engine& engine, std::size_t queues);

    /// Opens the device, or brings an open one in line with `config`. Calls `ready` once the routes are in: before
    /// returning, unless `route-delay` holds them back. Throws Error, also when the up script fails.
    void apply(const Config& config, const DevicePeer& peer, std::function<void()> ready);
    /// For a server's reload: the device stays and no script runs. If it throws Error, the old routes are back.
    void change_in_place(const Config& config);
    /// The connection is lost but the device stays. Under `up-restart` this runs down, and the next apply() runs up.
    void interrupt(std::string_view cause);
    /// Runs route-pre-down and down, and undoes everything. `cause` is their $signal. Does nothing if it is not open.
    void close(std::string_view cause);
    /// Someone deleted the device: makes it again. Throws Error if that keeps happening.
    void recreate();
    /// Puts back the addresses, routes and rules that another program has removed, and brings the device up.
    void repair();
    /// The host's network has changed, or the tunnel's packets now go to other `servers` as well.
    void refresh_routes(const std::vector<IpAddress>& servers);

    [[nodiscard]] bool is_open() const { return plan_.has_value(); }
    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] int index() const { return index_; }
    [[nodiscard]] std::vector<Network> addresses() const;
    /// What every script is told: dev, ifconfig_*, route_*, foreign_option_N, config, daemon_pid, remote_N and so on.
    [[nodiscard]] platform::Environment environment() const;

private:
    DevicePlan make_plan(const Config& config, const DevicePeer& peer);
    void open(DevicePlan plan);
    void update(DevicePlan plan);
    void set_addresses();
    void set_routes_and_dns();
    void finish_opening();
    void leave_parting_scripts();
    [[nodiscard]] platform::Script script(platform::Hook hook, std::string_view stage, std::string_view cause) const;
    /// Returns the problem, which is empty if there is none or no such script.
    std::string run(platform::Hook hook, std::string_view stage = "init", std::string_view cause = {});
    void run_or_warn(platform::Hook hook, std::string_view stage = "init", std::string_view cause = {});
    void run_up(std::string_view stage);

    TunnelContext& context_;
    Engine& engine_;
    std::size_t queues_;
    std::optional<DevicePlan> plan_;
    std::string name_;
    int index_ = 0;
    bool up_has_run_ = false;
    bool routed_ = false;
    bool interrupted_ = false;
    Instant last_recreated_{};
    int recreations_ = 0;
    std::map<std::pair<std::string, Family>, std::vector<IpAddress>> route_hosts_;
    std::function<void()> on_ready_;
    Timer route_delay_;
};

}  // namespace vpn::app
