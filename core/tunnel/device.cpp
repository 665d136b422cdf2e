#include "core/tunnel/device.hpp"

#include <algorithm>

#include "core/base/log.hpp"
#include "core/base/text.hpp"

namespace vpn {
namespace {

/// Whoever deletes the device this often means it.
constexpr int max_device_recreations = 3;
constexpr Duration device_recreation_window = 10s;
/// Scripts that run for each client or address would otherwise cost as many times more as there are routes.
constexpr std::size_t max_routes_for_other_scripts = 64;

/// If the device is gone, recreate() follows.
void warn_of_failure(const input::HostDone& done) {
    if (done.error) log::limited(log::Level::warning, "{}", done.error->what());
}

bool has_device_script(const ScriptsConfig& scripts) {
    return std::ranges::any_of(hooks, [&](const HookTraits& row) {
        return has_trait(row.hook, HookTraits::of_device) && scripts.has(row.hook);
    });
}

}  // namespace

void Device::want(std::shared_ptr<const Config> config, DevicePeer peer) {
    config_ = std::move(config);
    peer_ = std::move(peer);
    list_route_names();
    is_stale_ = true;
}

void Device::close(std::string_view cause) {
    config_.reset();
    is_stale_ = false;
    if (is_taking_down_) return;
    steps_.clear();
    closing_ = cause;
}

void Device::recreate() {
    if (!plan_ || !config_) return;
    const bool is_again = desk_.now - std::exchange(last_recreated_, desk_.now) < device_recreation_window;
    recreations_ = is_again ? recreations_ + 1 : 1;
    if (recreations_ > max_device_recreations) {
        throw Error{fmt::format("the device {} keeps being deleted", name_), "stop whatever deletes it"};
    }
    log::warning("the device {} was deleted; making it again", name_);
    auto config = config_;
    close("device-deleted");
    want(std::move(config), peer_);
}

void Device::spare_server(const Endpoint& server, bool alone) {
    if (is_real()) desk_.apply({request::SpareServer{server, alone}}, warn_of_failure);
}

void Device::change_in_place(const std::shared_ptr<const Config>& config,
                             const std::function<void(const std::optional<Error>&)>& done) {
    if (!plan_) return done(std::nullopt);
    const DevicePlan plan = make_plan(*config);
    waiting_ = true;
    desk_.apply(is_routed_ ? routing_of(plan) : Changes{}, [=, this](const input::HostDone& result) {
        waiting_ = false;
        done(result.error);
        if (result.error) return desk_.apply(routing_of(plan_.value()), warn_of_failure);
        config_ = config;
        plan_ = plan;
        leave_parting_scripts();
        list_route_names();
        is_stale_ = !unresolved_.empty();
    });
}

void Device::advance() {
    while (!waiting_) {
        if (!steps_.empty()) {
            const std::function<void()> step = std::move(steps_.front());
            steps_.pop_front();
            step();
        } else if (const auto cause = std::exchange(closing_, std::nullopt)) {
            take_down(*cause);
        } else if (const auto why = std::exchange(interruption_, std::nullopt)) {
            const bool is_due = owes_down_ && plan_.value().scripts.run_on_restart;
            if (is_due && !std::exchange(is_interrupted_, true)) then_run(Hook::down, "restart", *why);
        } else if (is_stale_) {
            if (await_route_names()) return;
            follow_plan();
        } else if (desk_.is_due(routes_due_)) {
            add_routes();
        } else {
            return;
        }
    }
}

/// Only those still in use are kept, or a server that pushes new names each time would make this grow.
void Device::list_route_names() {
    auto known = std::exchange(route_hosts_, {});
    unresolved_.clear();
    for (const RouteConfig& route : config_->routing.routes) {
        for (const std::string& name : {route.destination.hostname, route.gateway.hostname}) {
            if (name.empty() || route_hosts_.contains(name)) continue;
            if ((route_hosts_[name] = known[name]).empty()) unresolved_.insert(name);
        }
    }
}

bool Device::await_route_names() {
    if (unresolved_.empty()) return false;
    if (std::exchange(is_resolving_, true)) return true;
    look_up_route_name(*unresolved_.begin(), false);
    return true;
}

void Device::look_up_route_name(const std::string& name, bool around) {
    const auto note = [=, this](const input::Resolved& found) {
        // While the routes of a closed device hold, the host's resolver may be shut in.
        if (found.addresses.empty() && !around && !plan_ && desk_.memory.has_routed)
            return look_up_route_name(name, true);
        is_resolving_ = false;
        if (unresolved_.erase(name) == 0) return;
        if (found.addresses.empty()) log::limited(log::Level::warning, "no route for '{}': {}", name, found.problem);
        route_hosts_[name] = found.addresses;
    };
    desk_.resolve(name, note, around);
}

DevicePlan Device::make_plan(const Config& config) const {
    Machine& machine = desk_.machine;
    return plan_device(config, peer_,
                       {machine.default_gateway(Family::v4), machine.default_gateway(Family::v6), route_hosts_});
}

void Device::follow_plan() {
    is_stale_ = false;  // also if this throws
    DevicePlan plan = make_plan(*config_);
    if (plan_ && (plan.settings != plan_->settings || plan.route_variables != plan_->route_variables)) {
        log::limited(log::Level::info, "the tunnel's settings have changed");
        // Scripts expect a fresh device. Without them it is changed in place, and nothing can slip past meanwhile.
        const bool has_scripts = has_device_script(plan_->scripts) || plan.scripts.has(Hook::dns_up);
        is_stale_ = has_scripts && !config_->is_tls_server();
        if (is_stale_) return take_down("sigusr1");
    }
    const std::optional<DevicePlan> former = std::exchange(plan_, std::move(plan));
    if (!former) return open();
    if (is_real() && former->link.mtu != plan_->link.mtu) then_apply({request::SetLink{plan_->link}});
    then_apply(addressing());
    if (std::exchange(is_interrupted_, false)) then_run(Hook::up, "restart");
    if (is_routed_) then_apply(routing_of(*plan_));
    then([this] { leave_parting_scripts(); });
}

void Device::open() {
    name_ = "null";
    if (is_real()) then_apply({effect::AttachDevice{plan_.value().link}});
    then_apply(addressing());
    then([this] {
        std::vector<std::string> shown;
        for (const InterfaceAddress& address : plan_.value().addresses) shown.push_back(address.local.to_string());
        log::limited(log::Level::info, "device {} is up: {}, MTU {}", name_,
                     shown.empty() ? "no address" : join(shown, ", "), plan_.value().link.mtu);
    });
    then_run(Hook::up);
    if (plan_.value().names.address) then_apply({plan_.value().names});  // clients do not wait for `route-delay`
    then([this] {
        leave_parting_scripts();
        routes_due_ = desk_.now + plan_.value().route_delay;
    });
}

void Device::add_routes() {
    then_apply(routing_of(plan_.value()));
    then([this] {
        is_routed_ = desk_.memory.has_routed = true;
        leave_parting_scripts();
    });
    then_run(Hook::dns_up);
    then_run(Hook::route_up);
    then_run(Hook::started);
}

void Device::take_down(const std::string& cause) {
    if (!plan_) return;
    is_taking_down_ = true;
    routes_due_ = never;
    is_interrupted_ = false;
    const bool owes_down = std::exchange(owes_down_, false);
    const bool down_first = plan_->scripts.down_before_close;
    then_apply({request::SetPartingScripts{}});
    if (std::exchange(is_routed_, false)) {
        for (const Hook hook : {Hook::route_pre_down, Hook::dns_down}) then_run(hook, "init", cause);
    }
    if (owes_down && down_first) then_run(Hook::down, "init", cause);
    const bool comes_back = cause == "sigusr1" || cause == "sighup" || cause == "device-deleted";
    if (is_real()) then_apply({effect::DetachDevice{comes_back}});
    if (owes_down && !down_first) then_run(Hook::down, "init", cause);
    then([this] {
        plan_.reset();
        name_.clear();
        is_taking_down_ = false;
    });
}

void Device::leave_parting_scripts() {
    request::SetPartingScripts parting;
    for (const Hook hook : {Hook::route_pre_down, Hook::dns_down, Hook::down}) {
        const bool is_due = hook == Hook::down ? owes_down_ : is_routed_;
        if (!is_due) continue;
        for (const Answerer& answerer : plan_.value().scripts.answerers(hook)) {
            parting.scripts.push_back(addressed_to(answerer, script(hook, "init", "crash"), plan_->scripts));
        }
    }
    desk_.apply({std::move(parting)});
}

void Device::then_apply(Changes changes) {
    then([this, changes = std::move(changes)] {
        waiting_ = true;
        desk_.apply(changes, [this](const input::HostDone& done) {
            waiting_ = false;
            if (!done.device.empty()) name_ = done.device;
            is_taking_down_ || closing_ ? warn_of_failure(done) : Desk::require_success(done);
        });
    });
}

void Device::then_run(Hook hook, const std::string& stage, const std::string& cause) {
    const auto finish = [this, hook](const ScriptResult& result) {
        waiting_ = false;
        owes_down_ = owes_down_ || (hook == Hook::up && result.success);
        if (result.success) return;
        if (hook == Hook::up && !closing_) throw Error{result.problem, "mend it, or remove its line"};
        log::warning("{}", result.problem);
    };
    then([=, this] {
        waiting_ = true;
        if (!plan_.value().scripts.has(hook)) return finish({.success = true});
        scripts_.run("device", {script(hook, stage, cause)}, finish);
    });
}

Device::Changes Device::routing_of(const DevicePlan& plan) const {
    if (!is_real()) return {};
    return {request::SetRoutes{plan.routes}, request::SetDns{plan.dns}, request::SetNat{plan.nat},
            request::CheckForwarding{plan.beyond}, plan.names};
}

Device::Changes Device::addressing() const {
    if (!is_real() || !desk_.config->device.set_addresses) return {};
    return {request::SetAddresses{plan_.value().addresses}};
}

void Device::describe(TunnelReport& report, bool with_routes) const {
    report.device = name_;
    if (!plan_) return;
    for (const InterfaceAddress& address : plan_->addresses) report.addresses.push_back(address.local);
    report.mtu = plan_->link.mtu;
    if (!is_routed_) return;
    for (const Endpoint& server : plan_->dns.servers) {  // `dns` and `dhcp-option` may both name it
        if (std::ranges::count(report.dns_servers, server) == 0) report.dns_servers.push_back(server);
    }
    report.dns_domains = plan_->dns.routed_domains;
    report.search_domains = plan_->dns.search_domains;
    if (!with_routes) return;
    if (plan_->routes.redirect_ipv4) report.routes.push_back({{Family::v4}, 0});
    if (plan_->routes.redirect_ipv6) report.routes.push_back({{Family::v6}, 0});
    for (const Route& route : plan_->routes.routes) {
        if (route.via == Route::Via::tunnel) report.routes.push_back(route.destination);
    }
}

Environment Device::environment(Hook hook) const {
    Environment all;
    describe_process(all, *desk_.config, desk_.machine);
    if (!plan_) return all;
    const auto add = [&](const Environment& more) { all.insert(all.end(), more.begin(), more.end()); };
    add(plan_->settings);
    add(plan_->circumstances);
    if (!has_trait(hook, HookTraits::judges)) add(plan_->peer_variables);  // the one to be judged may be another
    if (has_trait(hook, HookTraits::of_device) || plan_->described_routes <= max_routes_for_other_scripts) {
        add(plan_->route_variables);
    }
    all.emplace_back("dev", name_);
    return all;
}

Script Device::script(Hook hook, std::string_view stage, std::string_view cause) const {
    Script script{.hook = hook, .environment = environment(hook)};
    script.environment.emplace_back("script_context", stage);
    if (!cause.empty()) script.environment.emplace_back("signal", cause);
    if (hook == Hook::up || hook == Hook::down || hook == Hook::route_pre_down) {
        script.arguments = plan_.value().script_arguments;
        script.arguments.insert(script.arguments.begin(), name_);
        script.arguments.emplace_back(stage);
    }
    return script;
}

}  // namespace vpn
