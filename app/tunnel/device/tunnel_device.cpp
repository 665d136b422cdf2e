#include "app/tunnel/device/tunnel_device.hpp"

#include "app/engine/engine.hpp"
#include "app/tunnel/dial/address_book.hpp"
#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "platform/clock.hpp"
#include "platform/host/host.hpp"

namespace vpn::app {
namespace {

using platform::Hook;

/// Whoever deletes the device this often means it.
constexpr int max_device_recreations = 3;
constexpr Duration device_recreation_window = 10s;

bool has_device_script(const ScriptsConfig& scripts, Hook hook) {
    switch (hook) {
        case Hook::up: return scripts.up.has_value();
        case Hook::down: return scripts.down.has_value();
        case Hook::route_up: return scripts.route_up.has_value();
        case Hook::route_pre_down: return scripts.route_pre_down.has_value();
        case Hook::dns_up:
        case Hook::dns_down: return scripts.dns_updown.has_value();
        default: return false;
    }
}

}  // namespace

TunnelDevice::TunnelDevice(TunnelContext& context, Engine& engine, std::size_t queues)
    : context_{context}, engine_{engine}, queues_{queues}, route_delay_{context.io, [this] { finish_opening(); }} {}

void TunnelDevice::apply(const Config& config, const DevicePeer& peer, std::function<void()> ready) {
    DevicePlan plan = make_plan(config, peer);
    on_ready_ = std::move(ready);
    if (plan_ && plan.settings != plan_->settings) {
        log::info("the tunnel's settings have changed");
        // Scripts expect a fresh device. Without them it is changed in place, and nothing can slip past meanwhile.
        const ScriptsConfig& scripts = plan_->scripts;
        const bool scripts_dns = scripts.dns_updown || plan.scripts.dns_updown;
        if (scripts.up || scripts.down || scripts.route_up || scripts.route_pre_down || scripts_dns) close("sigusr1");
    }
    plan_ ? update(std::move(plan)) : open(std::move(plan));
}

void TunnelDevice::change_in_place(const Config& config) {
    const DevicePlan former = plan_.value();
    try {
        update(make_plan(config, {}));
    } catch (const Error&) {
        plan_ = former;
        if (routed_) set_routes_and_dns();
        throw;
    }
}

DevicePlan TunnelDevice::make_plan(const Config& config, const DevicePeer& peer) {
    const auto gateway = [this](Family family) {
        return context_.host.default_gateway(family).value_or(platform::Gateway{}).address;
    };
    const auto resolve = [this](const std::string& name, Family family) {
        std::vector<IpAddress>& known = route_hosts_[{name, family}];
        if (!known.empty()) return known;
        const Resolution found = resolve_name(name, family);
        if (found.addresses.empty()) log::warning("no route for '{}': {}", name, found.problem);
        return known = found.addresses;
    };
    DevicePlan plan = plan_device(config, peer, {gateway(Family::v4), gateway(Family::v6), resolve});
    // A server that pushes new names each time must not make this grow.
    std::erase_if(route_hosts_, [&](const auto& entry) {
        return std::ranges::none_of(config.routing.routes, [&](const RouteConfig& route) {
            return route.destination.hostname == entry.first.first || route.gateway.hostname == entry.first.first;
        });
    });
    return plan;
}

void TunnelDevice::open(DevicePlan plan) {
    name_ = "null";
    if (context_.config.device.type != DeviceType::null) {
        platform::Device device = context_.host.open_device(static_cast<int>(queues_), plan.link);
        name_ = device.name;
        index_ = device.index;
        engine_.attach_device(std::move(device.queues));
    }
    plan_ = std::move(plan);
    set_addresses();
    std::vector<std::string> shown;
    for (const Network& address : addresses()) shown.push_back(address.to_string());
    log::info("device {} is up: {}, MTU {}", name_, shown.empty() ? "no address" : join(shown, ", "), plan_->link.mtu);

    run_up("init");
    plan_->route_delay > Seconds::zero() ? route_delay_.set_after(plan_->route_delay) : finish_opening();
}

void TunnelDevice::finish_opening() {
    set_routes_and_dns();
    routed_ = true;
    leave_parting_scripts();
    run_or_warn(Hook::dns_up);
    run_or_warn(Hook::route_up);
    if (on_ready_) std::exchange(on_ready_, {})();
}

void TunnelDevice::update(DevicePlan plan) {
    if (index_ != 0 && plan.link.mtu != plan_->link.mtu) context_.host.set_link(plan.link);
    plan_ = std::move(plan);
    set_addresses();
    if (std::exchange(interrupted_, false)) run_up("restart");
    if (!routed_) return;  // route-delay is still running
    set_routes_and_dns();
    leave_parting_scripts();
    if (on_ready_) std::exchange(on_ready_, {})();
}

void TunnelDevice::set_addresses() {
    if (index_ != 0 && context_.config.device.set_addresses) context_.host.set_addresses(plan_->addresses);
}

void TunnelDevice::set_routes_and_dns() {
    if (index_ == 0) return;
    context_.host.set_routes(plan_->routes);
    context_.host.set_dns(plan_->dns);
    context_.host.set_nat(plan_->nat);
}

void TunnelDevice::repair() try {
    if (!routed_ || index_ == 0) return;
    context_.host.set_link({});  // only brings it up
    // Setting the addresses sets the routes again too.
    context_.config.device.set_addresses ? set_addresses() : context_.host.set_routes(plan_->routes);
} catch (const Error& error) {
    log::limited(log::Level::warning, "{}", error.what());  // if the device is gone, recreate() follows
}

void TunnelDevice::refresh_routes(const std::vector<IpAddress>& servers) {
    if (!plan_) return;
    plan_->routes.servers = servers;
    if (routed_ && index_ != 0) context_.host.set_routes(plan_->routes);
}

void TunnelDevice::interrupt(std::string_view cause) {
    if (!up_has_run_ || interrupted_ || !plan_->scripts.run_on_restart) return;
    interrupted_ = true;
    run_or_warn(Hook::down, "restart", cause);
}

void TunnelDevice::close(std::string_view cause) {
    if (!plan_) return;
    route_delay_.cancel();
    interrupted_ = false;
    const bool owes_down = std::exchange(up_has_run_, false);
    const bool down_first = plan_->scripts.down_before_close;
    context_.host.set_parting_scripts({});

    if (std::exchange(routed_, false)) {
        for (const Hook hook : {Hook::route_pre_down, Hook::dns_down}) run_or_warn(hook, "init", cause);
    }
    if (owes_down && down_first) run_or_warn(Hook::down, "init", cause);
    if (std::exchange(index_, 0) != 0) {
        context_.host.release_device();
        engine_.detach_device();
    }
    if (owes_down && !down_first) run_or_warn(Hook::down, "init", cause);
    plan_.reset();
    name_.clear();
}

void TunnelDevice::recreate() {
    if (!plan_) return;
    const Instant now = platform::now();
    recreations_ = now - std::exchange(last_recreated_, now) < device_recreation_window ? recreations_ + 1 : 1;
    if (recreations_ > max_device_recreations) {
        throw Error{fmt::format("the device {} keeps being deleted", name_), "stop whatever deletes it"};
    }
    log::warning("the device {} was deleted; making it again", name_);
    DevicePlan plan = *plan_;
    close("device-deleted");
    open(std::move(plan));
}

std::vector<Network> TunnelDevice::addresses() const {
    std::vector<Network> locals;
    if (!plan_) return locals;
    for (const platform::InterfaceAddress& address : plan_->addresses) locals.push_back(address.local);
    return locals;
}

platform::Environment TunnelDevice::environment() const {
    if (!plan_) return {};
    platform::Environment all = plan_->settings;
    all.insert(all.end(), plan_->circumstances.begin(), plan_->circumstances.end());
    all.emplace_back("dev", name_);
    return all;
}

platform::Script TunnelDevice::script(Hook hook, std::string_view stage, std::string_view cause) const {
    platform::Script script{.hook = hook, .environment = environment()};
    script.environment.emplace_back("script_context", stage);
    if (!cause.empty()) script.environment.emplace_back("signal", cause);
    if (hook == Hook::up || hook == Hook::down || hook == Hook::route_pre_down) {
        script.arguments = plan_->script_arguments;
        script.arguments.insert(script.arguments.begin(), name_);
        script.arguments.emplace_back(stage);
    }
    return script;
}

void TunnelDevice::leave_parting_scripts() {
    std::vector<platform::Script> scripts;
    for (const Hook hook : {Hook::route_pre_down, Hook::dns_down, Hook::down}) {
        const bool is_due = hook == Hook::down || routed_;
        if (is_due && has_device_script(plan_->scripts, hook)) scripts.push_back(script(hook, "init", "crash"));
    }
    context_.host.set_parting_scripts(scripts);
}

std::string TunnelDevice::run(Hook hook, std::string_view stage, std::string_view cause) {
    if (!has_device_script(plan_->scripts, hook)) return {};
    const platform::ScriptResult result = context_.host.run_script_and_wait(script(hook, stage, cause));
    return result.success ? "" : fmt::format("the {} script {}", platform::script_type(hook), result.problem);
}

void TunnelDevice::run_or_warn(Hook hook, std::string_view stage, std::string_view cause) {
    if (const std::string problem = run(hook, stage, cause); !problem.empty()) log::warning("{}", problem);
}

void TunnelDevice::run_up(std::string_view stage) {
    if (const std::string problem = run(Hook::up, stage); !problem.empty()) {
        throw Error{problem, "mend the script, or remove the 'up' line"};
    }
    up_has_run_ = true;
    leave_parting_scripts();
}

}  // namespace vpn::app
