#pragma once

#include <set>

#include "core/tunnel/device_plan.hpp"
#include "core/tunnel/scripts.hpp"

namespace vpn {

/// Owns the order of device, addresses, routes, DNS and scripts, which is OpenVPN's:
///   names in routes -> open -> addresses -> up -> route-delay -> routes, DNS, NAT -> dns-up -> route-up
///   route-pre-down -> dns-down -> close -> down (before the close under down-pre)
/// Its owner says what is wanted, at any time and however often, and calls advance(). Each step waits for the one
/// before it and holds up nothing else; when one has finished, the way to the latest wish is taken. A step that sets
/// something up throws an Error if it fails, and one that takes something down only warns.
class Device {
public:
    Device(Desk& desk, Scripts& scripts) : desk_{desk}, scripts_{scripts} {}

    /// To be open, and in line with `config`.
    void want(std::shared_ptr<const Config> config, DevicePeer peer = {});
    /// For a server's reload, unless is_busy(): the device stays and no script runs. After a failure, the old routes
    /// are put back.
    void change_in_place(const std::shared_ptr<const Config>& config,
                         const std::function<void(const std::optional<Error>&)>& done);
    /// The connection is lost but the device stays. Under `up-restart` this runs down, and the next want() runs up.
    void interrupt(std::string_view cause) { interruption_ = cause; }
    /// To be undone altogether. `cause` is the scripts' $signal. If it is to come back, its traffic stays in meanwhile.
    void close(std::string_view cause);
    /// Someone deleted the device. Throws Error if that keeps happening.
    void recreate();
    /// The tunnel's own packets are about to go there, or there `alone`, and no route into the tunnel may catch them.
    void spare_server(const Endpoint& server, bool alone = false);

    void advance();
    [[nodiscard]] Instant next_timeout() const { return waiting_ || is_stale_ ? never : routes_due_; }

    [[nodiscard]] bool is_wanted() const { return config_ != nullptr; }
    [[nodiscard]] bool is_busy() const { return waiting_ || (is_stale_ && !plan_); }
    /// The routes are in, and every script has ended.
    [[nodiscard]] bool is_ready() const { return is_routed_ && !waiting_ && !is_stale_; }
    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] const std::optional<DevicePlan>& plan() const { return plan_; }
    /// Fills in the name, addresses, MTU and DNS. The routes may be very many.
    void describe(TunnelReport& report, bool with_routes) const;
    /// What every script is told: dev, ifconfig_*, foreign_option_N, config, daemon_pid, remote_N and so on.
    [[nodiscard]] Environment environment(Hook hook) const;

private:
    using Changes = std::vector<effect::HostChange>;

    [[nodiscard]] DevicePlan make_plan(const Config& config) const;
    [[nodiscard]] bool is_real() const { return desk_.config->device.type != DeviceType::null; }
    [[nodiscard]] Changes routing_of(const DevicePlan& plan) const;
    [[nodiscard]] Changes addressing() const;
    [[nodiscard]] Script script(Hook hook, std::string_view stage, std::string_view cause) const;

    void list_route_names();
    bool await_route_names();
    void look_up_route_name(const std::string& name, bool around);
    void follow_plan();
    void open();
    void add_routes();
    void take_down(const std::string& cause);
    void leave_parting_scripts();

    // Each of these queues a step.
    void then(std::function<void()> step) { steps_.push_back(std::move(step)); }
    void then_apply(Changes changes);
    void then_run(Hook hook, const std::string& stage = "init", const std::string& cause = {});

    Desk& desk_;
    Scripts& scripts_;

    // What is wanted.
    std::shared_ptr<const Config> config_;
    DevicePeer peer_;
    bool is_stale_ = false;  ///< the plan has yet to follow it
    std::optional<std::string> closing_;
    std::optional<std::string> interruption_;

    // What is so, or under way.
    std::optional<DevicePlan> plan_;
    std::string name_;
    bool owes_down_ = false;
    bool is_routed_ = false;
    bool is_interrupted_ = false;
    Instant routes_due_ = never;
    std::deque<std::function<void()>> steps_;
    bool waiting_ = false;
    bool is_taking_down_ = false;

    std::map<std::string, std::vector<IpAddress>> route_hosts_;
    std::set<std::string> unresolved_;
    bool is_resolving_ = false;
    Instant last_recreated_{};
    int recreations_ = 0;
};

}  // namespace vpn
