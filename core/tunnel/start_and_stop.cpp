// A Tunnel's way up to running, and down from it.

#include "core/base/log.hpp"
#include "core/client/static_peering.hpp"
#include "core/client/tls_client.hpp"
#include "core/config/plugins.hpp"
#include "core/tunnel/tunnel_parts.hpp"
#include "crypto/tls/context.hpp"

namespace vpn {
namespace {

/// How long a stopping server waits for its clients to acknowledge that they must reconnect.
constexpr Duration parting_time = 1s;

}  // namespace

void Tunnel::Parts::on(const input::Start& /*start*/) {
    if (phase_ != Phase::held) return;
    phase_ = Phase::starting;
    signer_.prepare([this] { desk_.memory.keys ? open_plugins() : logins_.unlock_keys([this] { open_plugins(); }); });
}

void Tunnel::Parts::open_plugins() {
    if (config().scripts.plugins.empty() && desk_.memory.plugin_hooks.empty()) return begin();
    request::OpenPlugins open;
    describe_process(open.environment, config(), desk_.machine);
    desk_.apply({std::move(open)}, [this](const input::HostDone& done) {
        Desk::require_success(done);
        if (phase_ != Phase::starting) return;
        auto settled = std::make_shared<Config>(config());
        settle_plugin_hooks(*settled, desk_.memory.plugin_hooks);
        desk_.config = std::move(settled);
        if (dial_) dial_.emplace(desk_, book_, logins_, device_);  // it refers to the configuration
        begin();
    });
}

void Tunnel::Parts::begin() {
    log_remarks();
    const Peering::Wiring parts{config(), desk_.keys(), switchboard_, transmitter_, desk_.machine.unix_time({})};
    if (config().is_tls_server()) {
        auto server = std::make_unique<Server>(desk_.config, std::make_shared<const Keys>(desk_.keys()), switchboard_,
                                               transmitter_, parts.unix_time_at_boot);
        server_ = server.get();
        server_->next_id() = desk_.memory.next_client;
        peering_ = std::move(server);
        admission_.emplace(desk_, scripts_, device_, *server_);
    } else if (config().mode == Mode::static_key) {
        peering_ = std::make_unique<StaticPeering>(parts, now());
    } else {
        peering_ = std::make_unique<TlsClient>(parts, logins_.credentials());
    }
    certificates_.emplace(desk_, server_);
    bind();
    if (is_hup_waiting_) reload_.begin(Reload::Cause::signal);
}

void Tunnel::Parts::log_remarks() const {
    for (const std::string& note : config().notes) log::info("{}", note);
    for (const std::string& warning : config().warnings) log::warning("{}", warning);
    if (!desk_.keys().tls) return;
    for (const std::string& warning : desk_.keys().tls->warnings(desk_.unix_now())) log::warning("{}", warning);
}

void Tunnel::Parts::bind(std::size_t resolved) {
    std::vector<std::string> names;
    for (const ListenerConfig& listener : config().listeners) names.push_back(listener.host);
    for (const ConnectionConfig& remote : config().connections)
        names.push_back(remote.bind.value_or(LocalBinding{}).host);
    const std::size_t local_names = names.size();
    if (config().server.port_share) names.push_back(config().server.port_share->host);
    for (; resolved < names.size(); ++resolved) {
        const std::string& name = names[resolved];
        const auto earlier = names.begin() + static_cast<std::ptrdiff_t>(resolved);
        if (name.empty() || literal_address(name) || std::find(names.begin(), earlier, name) != earlier) continue;
        return book_.look_up(
            {.name = name, .done = [this, name, resolved, local_names](const std::string& problem) {
                 if (phase_ != Phase::starting) return;
                 if (!book_.addresses(name).empty()) return bind(resolved + 1);
                 if (resolved == local_names)
                     throw Error{fmt::format("cannot resolve '{}': {}", name, problem), "check --port-share"};
                 throw Error{fmt::format("cannot use the local address '{}': {}", name, problem), "check --local"};
             }});
    }
    std::vector<effect::HostChange> changes;
    // An end that dials has names to resolve first, and leaves this to its Dial.
    if (config().routing.kill_switch && !dial_) changes.emplace_back(request::EngageKillSwitch{});
    for (std::size_t index = 0; const ListenerConfig& listener : config().listeners) {
        SocketRequest socket{listener.transport, {{listener.family.value_or(Family::v6)}, listener.port}};
        if (!listener.host.empty()) socket.local = book_.local_endpoint(listener.host, listener.port, listener.family);
        const IpAddress& address = socket.local.address;
        socket.dual_stack = !address.is_v4() && address.is_unspecified() && !listener.ipv6_only;
        socket.listen = listener.transport == Transport::tcp;
        changes.emplace_back(effect::Bind{index++, socket});
        look_up_callers(listener);
    }
    desk_.apply(std::move(changes), [this](const input::HostDone& done) {
        Desk::require_success(done);
        if (phase_ == Phase::starting) log_in();
    });
}

void Tunnel::Parts::look_up_callers(const ListenerConfig& listener) {
    for (const std::string& host : listener.callers) {
        book_.look_up({.name = host, .done = [host](const std::string& problem) {
                           if (problem.empty()) return;
                           log::limited(log::Level::warning, "cannot resolve '{}': {}", host, problem);
                       }});
    }
}

/// Asked before dialling, so that the server does not time out while the user types.
void Tunnel::Parts::log_in() {
    const CredentialsConfig& credentials = config().credentials;
    if (server_ != nullptr || !credentials.use_password || !credentials.auth_token.empty()) return prepare();
    logins_.obtain([this] { prepare(); });
}

void Tunnel::Parts::prepare() {
    phase_ = Phase::preparing;
    // A full tunnel or its DNS would swallow the lookup of the peer's name; such a device waits for the link.
    const RoutingConfig& routing = config().routing;
    const bool takes_dns = routing.redirect_ipv4 || routing.redirect_ipv6 || !config().dns.effective().servers.empty();
    if (!dial_ || !takes_dns) open_device_early(std::nullopt);
}

/// With nothing to pull, the device need not wait for the peer.
void Tunnel::Parts::open_device_early(std::optional<std::size_t> entry) {
    const bool waits = config().role == Role::client || (config().scripts.delay_up && config().role != Role::server);
    if (waits || device_.is_wanted()) return;
    device_.want(entry ? std::make_shared<const Config>(select_connection(config(), *entry)) : desk_.config);
}

void Tunnel::Parts::run() {
    phase_ = Phase::running;
    if (dial_) {
        dial_->await_answer();
        dial_->start();
    } else if (!std::exchange(is_listening_, true)) {
        effect::Listen order;
        if (const auto& share = config().server.port_share) {
            for (const IpAddress& address : book_.addresses(share->host))
                order.shared_with.push_back(book_.endpoint(address, share->port, share->host));
        }
        emit(std::move(order));
        if (server_ == nullptr || device_.is_wanted()) emit(effect::Announce{server_ ? "" : config().data.cipher});
    }
    if (config().role != Role::server) emit(effect::Ready{});
    if (std::exchange(desk_.memory.restart_again, false)) reload_.begin(Reload::Cause::signal);
}

void Tunnel::Parts::on(const input::Fault& fault) {
    fail(fault.error);
    if (fault.host_lost) exit();
}

void Tunnel::Parts::fail(const Error& error) {
    if (fault_) return log::detail("while stopping: {}", error.what());
    fault_ = error;
    stop("error");
}

void Tunnel::Parts::stop(std::string_view cause, bool restarts) {
    if (stop_) {
        stop_->restarts = false;
        return;
    }
    phase_ = Phase::stopping;
    stop_ = {std::string{cause}, restarts, now() + parting_time, now() + script_time_limit()};
    if (dial_) dial_->cancel();
    logins_.stop_asking();
    signer_.cancel();
    // A server's device stays for its client-disconnect scripts, and any other is set up no further.
    if (!has_clients()) device_.close(cause);
    if (peering_) peering_->disconnect(now());
}

void Tunnel::Parts::go_on_stopping() {
    Stop& stop = stop_.value();
    const bool awaits_clients = has_clients() && !stop.closes_device;  // the device's few scripts each have their time
    if (desk_.is_due(stop.scripts_due) && scripts_.unfinished() > 0 && (awaits_clients || stop.is_hurried)) {
        log::warning("giving up {} scripts that have not ended", scripts_.unfinished());
        scripts_.abandon_all();
    }
    const bool is_parting = server_ != nullptr && server_->session_count() > 0 && now() < stop.parted_by;
    if (is_parting || scripts_.unfinished() > 0) return;
    if (!std::exchange(stop.closes_device, true)) {
        if (admission_) admission_->save_pool();
        device_.close(stop.cause);
        device_.advance();
    }
    if (device_.is_busy()) return;
    if (!stop.restarts) return exit();
    phase_ = Phase::ended;
    if (server_ != nullptr) desk_.memory.next_client = server_->next_id();
    reload_.restart();
}

void Tunnel::Parts::exit() {
    phase_ = Phase::ended;
    if (config().routing.kill_switch) {
        // A start that never worked leaves the host as it found it.
        if (asked_to_end_at_ != never || !desk_.memory.kill_switch_guards) {
            desk_.apply({request::LiftKillSwitch{}});
        } else {
            log::warning("the kill switch stays on; 'vpn down' lifts it");
        }
    }
    publish();
    emit(effect::Exit{fault_});
}

}  // namespace vpn
