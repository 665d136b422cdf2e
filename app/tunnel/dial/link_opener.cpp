#include "app/tunnel/dial/link_opener.hpp"

#include "app/engine/engine.hpp"
#include "app/ops/operations.hpp"
#include "app/tunnel/dial/address_book.hpp"
#include "app/tunnel/dial/local_route.hpp"
#include "app/tunnel/prompt/prompter.hpp"
#include "core/base/format.hpp"
#include "core/proxy/http_connect.hpp"
#include "core/proxy/socks5.hpp"
#include "platform/host/host.hpp"

namespace vpn::app {
namespace {

/// Linux has sent its SYN at least three times by then. A proxy has its own lookup and connection to make.
constexpr Seconds default_tcp_time_limit{4};
constexpr Seconds default_proxy_time_limit{20};

HttpConnectOptions http_options_of(const ProxyConfig& proxy) {
    HttpConnectOptions options{.version = proxy.http_version};
    for (const auto& [name, value] : proxy.headers) options.headers.push_back(name + ": " + value);
    return options;
}

}  // namespace

LinkOpener::LinkOpener(TunnelContext& context, Engine& engine, Handlers handlers)
    : context_{context},
      engine_{engine},
      handlers_{std::move(handlers)},
      time_limit_{context.io, [this] { handle_failure("no answer; check the address and any firewall on the way"); }} {}

const ConnectionConfig& LinkOpener::connection() const {
    return context_.config.connections.at(destination_.entry);
}

std::string LinkOpener::proxy_name() const {
    const std::optional<ProxyConfig>& proxy = connection().proxy;
    return proxy ? fmt::format("{}:{}", proxy->host, proxy->port) : "";
}

void LinkOpener::open(const Destination& destination) {
    cancel();
    destination_ = destination;
    const std::optional<ProxyConfig>& proxy = connection().proxy;
    if (const std::string problem = routing_problem(); !problem.empty()) return handle_failure(problem);
    if (proxy && proxy->auth == ProxyConfig::Auth::basic && !proxy_logins_.contains(proxy_name())) {
        return ask_proxy_login();
    }
    open_first_hop();
}

std::string LinkOpener::routing_problem() const {
    try {
        if (source_address_for(context_.host, destination_.first_hop)) return {};
        return "there is no route to it; check that this machine is on a network";
    } catch (const Error& error) {
        return error.what();
    }
}

void LinkOpener::cancel() {
    time_limit_.cancel();
    tcp_.reset();
    proxy_.reset();
    if (std::exchange(asking_, false)) context_.prompter.cancel();
}

Endpoint LinkOpener::local_binding() const {
    const Family family = destination_.first_hop.address.family;
    const LocalBinding bind = connection().bind.value_or(LocalBinding{});
    Endpoint local = bind.host.empty() ? Endpoint{IpAddress{family}} : resolve_local(bind.host, std::nullopt);
    local.port = bind.port;
    return local;
}

platform::Fd LinkOpener::open_socket(Transport transport, const Endpoint& local) {
    return std::move(context_.host.open_sockets({.transport = transport, .local = local}).at(0));
}

void LinkOpener::open_first_hop() {
    const Transport transport = connection().proxy ? Transport::tcp : connection().transport;
    Endpoint local;
    platform::Fd socket;
    try {
        local = local_binding();
        if (!holder_of(local) || transport == Transport::tcp) socket = open_socket(transport, local);
    } catch (const Error& error) {
        // At the start this is a mistake to be mended. Later it is an address that has gone, and may come back.
        if (!has_bound_) throw;
        return handle_failure(error.what());
    }
    has_bound_ = true;
    if (local.address.family != destination_.first_hop.address.family) {
        return handle_failure("its address family is not that of --local");
    }
    transport == Transport::udp ? open_udp(std::move(socket), local) : open_tcp(std::move(socket));
}

std::optional<LinkId> LinkOpener::holder_of(const Endpoint& local) const {
    const auto holder =
        std::ranges::find_if(links_, [&](const auto& entry) { return entry.second.fixed_port == local; });
    return holder == links_.end() ? std::nullopt : std::optional{holder->first};
}

LinkId LinkOpener::add_udp(platform::Fd socket) {
    std::vector<platform::Fd> sockets;
    sockets.push_back(std::move(socket));
    return engine_.add_udp(std::move(sockets), UdpRole::dial);
}

void LinkOpener::open_udp(platform::Fd socket, const Endpoint& local) {
    const LinkId id = socket ? add_udp(std::move(socket)) : holder_of(local).value();
    links_[id] = {destination_, local.port != 0 ? std::optional{local} : std::nullopt};
    handlers_.opened({id, Transport::udp, destination_.first_hop});
}

void LinkOpener::open_tcp(platform::Fd socket) {
    start_proxy_handshake();
    time_limit_.set_after(
        connection().connect_timeout.value_or(proxy_ ? default_proxy_time_limit : default_tcp_time_limit));
    tcp_.emplace(context_.io, std::move(socket), destination_.first_hop, proxy_.get(),
                 [this](platform::Fd connected, const std::string& problem) {
                     problem.empty() ? handle_connected(std::move(connected)) : handle_failure(problem);
                 });
}

void LinkOpener::start_proxy_handshake() {
    const ConnectionConfig& to = connection();
    if (!to.proxy) return;
    std::optional<Login> login;
    if (const auto found = proxy_logins_.find(proxy_name()); found != proxy_logins_.end()) login = found->second;
    const ProxyTarget target{to.host, to.port};
    if (to.proxy->kind == ProxyConfig::Kind::http) {
        proxy_ = std::make_unique<HttpConnect>(target, http_options_of(*to.proxy), login);
    } else {
        proxy_ = std::make_unique<Socks5>(target, to.transport, login);
    }
}

void LinkOpener::ask_proxy_login() {
    const auto use = [this](Login login) {
        asking_ = false;
        proxy_logins_[proxy_name()] = std::move(login);
        open_first_hop();
    };
    const Login known = connection().proxy.value().login.value_or(Login{});
    if (!known.password.empty()) return use(known);
    asking_ = true;
    context_.prompter.ask_proxy_login(proxy_name(), known, use);
}

void LinkOpener::handle_connected(platform::Fd socket) {
    Link link{.destination = destination_, .source = local_endpoint(socket).address};
    if (connection().transport == Transport::udp) return open_relay(std::move(socket), std::move(link));
    const Path path = engine_.add_tcp(std::move(socket), proxy_ ? proxy_->leftover() : Bytes{});
    links_[path.link] = std::move(link);
    cancel();
    handlers_.opened(path);
}

void LinkOpener::open_relay(platform::Fd control, Link link) {
    Endpoint relay = dynamic_cast<const Socks5&>(*proxy_).relay();
    if (relay.address.is_unspecified()) relay.address = destination_.first_hop.address;
    try {
        link.relay = std::make_unique<SocksRelay>(context_.io, std::move(control),
                                                  open_socket(Transport::udp, {IpAddress{relay.address.family}}), relay,
                                                  socks5_datagram_header({connection().host, connection().port}));
    } catch (const Error& error) {
        return handle_failure(error.what());
    }
    const Path path{add_udp(link.relay->take_engine_socket()), Transport::udp, link.relay->entrance()};
    links_[path.link] = std::move(link);
    cancel();
    handlers_.opened(path);
}

void LinkOpener::handle_failure(const std::string& problem) {
    using State = ProxyHandshake::State;
    using Auth = ProxyConfig::Auth;
    const State state = proxy_ ? proxy_->state() : State::failed;
    cancel();
    if (state != State::login_needed && state != State::login_rejected) return handlers_.failed(problem);

    const Auth auth = connection().proxy.value().auth;
    if (state == State::login_needed && auth == Auth::on_demand) return ask_proxy_login();
    std::string_view fix = "name a file that holds them after the proxy's port";
    if (auth == Auth::on_demand_no_cleartext) fix = "Basic sends them in clear, which 'auto-nct' forbids; use 'auto'";
    if (state == State::login_rejected) {
        context_.operations.password_rejected(PasswordRequest::Realm::http_proxy);
        fix = "check them";
    }
    throw Error{fmt::format("cannot use the proxy {}: {}", proxy_name(), problem), fix, ExitCode::auth_failed};
}

void LinkOpener::close(LinkId link) {
    const auto found = links_.find(link);
    if (found != links_.end() && found->second.fixed_port) return;
    engine_.close_link(link);
    links_.erase(link);
}

std::optional<Destination> LinkOpener::destination_of(LinkId link) const {
    const auto found = links_.find(link);
    return found == links_.end() ? std::nullopt : std::optional{found->second.destination};
}

bool LinkOpener::is_stranded(LinkId link) const {
    const auto found = links_.find(link);
    if (found == links_.end() || !found->second.source) return false;
    const auto& [entry, first_hop] = found->second.destination;
    const std::optional<LocalBinding>& bind = context_.config.connections.at(entry).bind;
    if (bind && !bind->host.empty()) return false;
    try {
        const std::optional<IpAddress> source = source_address_for(context_.host, first_hop);
        return source && source != found->second.source;
    } catch (const Error&) {
        return false;  // no better way exists either
    }
}

}  // namespace vpn::app
