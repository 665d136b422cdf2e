#include "app/tunnel/data_plane.hpp"

#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "crypto/stages/stage.hpp"
#include "platform/helper/host.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app {
namespace {

using input::LinkFailed;

std::size_t worker_count(const Config& config) {
    if (config.process.threads > 0) return static_cast<std::size_t>(config.process.threads);
    return config.role == Role::server ? Engine::automatic_threads() : 1;
}

/// Bounds what each of a server's stalled connections can make it keep. A client's one peer may push any MTU.
std::size_t largest_packet_from_peers(const Config& config) {
    constexpr int room_for_headers = 600;
    if (config.role != Role::server) return EngineOptions{}.largest_tcp_packet;
    return static_cast<std::size_t>(std::max(config.link.tun_mtu, default_tun_mtu)) +
           static_cast<std::size_t>(config.link.tun_mtu_extra + room_for_headers);
}

EngineOptions engine_options(const Config& config, std::size_t threads) {
    return {.threads = threads,
            .offloads = config.process.offloads,
            .moderates = config.process.moderation,
            .single_peer = config.role != Role::server,
            .largest_tcp_packet = largest_packet_from_peers(config)};
}

std::string describe_cipher(const std::string& name, const std::string& digest) {
    const std::optional<crypto::Cipher> cipher = crypto::Cipher::find(name);
    if (cipher && cipher->is_aead()) return name;
    const bool encrypts = cipher && cipher->mode != crypto::CipherMode::none;
    if (digest == "none") return encrypts ? name + ", NOT authenticated" : "NOT encrypted and NOT authenticated";
    return fmt::format(fmt::runtime(encrypts ? "{0} with HMAC-{1}" : "NOT encrypted, but authenticated by HMAC-{1}"),
                       name, digest);
}

std::string describe_implementation(const std::string& name) {
    const std::optional<crypto::Cipher> cipher = crypto::Cipher::find(name);
    if (!cipher || cipher->mode == crypto::CipherMode::none) return {};
    return fmt::format("; {} by {}", name, crypto::implementation_of(*cipher));
}

std::string_view describe_key_exchange(Mode mode) {
    switch (mode) {
        case Mode::static_key: return "static key, no forward secrecy";
        case Mode::psk: return "forward-secret keys from TLS 1.3 with the shared secret";
        case Mode::tls: break;
    }
    return "keys from TLS with certificates";
}

std::unique_ptr<ProxyHandshake> handshake_for(const ConnectionConfig& to, const std::optional<Login>& login) {
    if (!to.proxy) return nullptr;
    const ProxyTarget target{to.host, to.port};
    if (to.proxy->kind == ProxyConfig::Kind::socks5) return std::make_unique<Socks5>(target, to.transport, login);
    HttpConnectOptions options{.version = to.proxy->http_version};
    for (const auto& [name, value] : to.proxy->headers) options.headers.push_back(name + ": " + value);
    return std::make_unique<HttpConnect>(target, options, login);
}

}  // namespace

DataPlane::DataPlane(asio::io_context& io, platform::Host& host, std::shared_ptr<const Config> config,
                     std::function<void(const Input&)> feed)
    : io_{io},
      host_{host},
      config_{std::move(config)},
      feed_{std::move(feed)},
      threads_{worker_count(*config_)},
      switchboard_{switchboard_options(*config_)},
      engine_{io, switchboard_, engine_options(*config_, threads_), feed_} {}

void DataPlane::bind(const effect::Bind& order) {
    SocketRequest socket = order.socket;
    if (!socket.listen) socket.count = static_cast<int>(threads_);
    host_.call(request::OpenSockets{socket}, &bound_[order.index]);
    const std::string& name = config_->listeners.at(order.index).host;
    log::info("listening on {} port {}{}", socket.listen ? "TCP" : "UDP", socket.local.port,
              name.empty() ? "" : " of " + name);
}

void DataPlane::listen(const effect::Listen& order, const std::function<bool(std::size_t, const Endpoint&)>& admits) {
    if (!order.shared_with.empty())
        share_ = std::make_unique<PortShare>(io_, order.shared_with, std::bind_front(&DataPlane::note_caller, this));
    for (auto& [index, sockets] : std::exchange(bound_, {})) {
        const auto admits_here = std::bind_front(admits, index);
        if (config_->listeners.at(index).transport == Transport::udp) {
            engine_.add_udp(std::move(sockets), UdpRole::listen);
        } else if (!share_) {
            engine_.add_tcp_listener(std::move(sockets.at(0)), admits_here);
        } else {
            share_->add_listener(std::move(sockets.at(0)),
                                 [this, admits_here](platform::Fd socket, const Endpoint& caller, Bytes start) {
                                     if (admits_here(caller))
                                         feed_(input::Accepted{engine_.add_tcp(std::move(socket), start)});
                                 });
        }
    }
}

void DataPlane::note_caller(const Endpoint& source, const std::optional<Endpoint>& caller) try {
    if (!config_->server.port_share.value().caller_folder.empty()) host_.call(request::NoteCaller{source, caller});
} catch (const Error& error) {
    log::limited(log::Level::warning, "port-share: {}", error.what());
}

std::string DataPlane::open_device(const LinkSettings& settings) {
    std::vector<platform::Fd> queues;
    const platform::OpenedDevice device =
        host_.call(request::OpenDevice{static_cast<int>(threads_), settings}, &queues);
    device_index_ = host_.keeps_device_apart() ? -1 : device.index;
    engine_.attach_device(std::move(queues));
    return device.name;
}

void DataPlane::close_device(bool hold) {
    if (std::exchange(device_index_, 0) == 0) return;
    host_.call(request::ReleaseDevice{hold});
    engine_.detach_device();
}

platform::Fd DataPlane::open_socket(Transport transport, const Endpoint& local) {
    return host_.open(request::OpenSockets{{transport, local}});
}

LinkId DataPlane::add_udp(platform::Fd socket) {
    std::vector<platform::Fd> sockets;
    sockets.push_back(std::move(socket));
    return engine_.add_udp(std::move(sockets), UdpRole::dial);
}

void DataPlane::open_link(const effect::OpenLink& order) try {
    order.to.proxy || order.to.transport == Transport::tcp ? open_tcp(order) : open_udp(order);
} catch (const Error& error) {
    feed_(LinkFailed{LinkFailed::Cause::cannot_bind, error});
}

void DataPlane::open_udp(const effect::OpenLink& order) {
    const auto holder = fixed_ports_.find(order.local);
    const LinkId link =
        holder != fixed_ports_.end() ? holder->second : add_udp(open_socket(Transport::udp, order.local));
    if (order.local.port != 0) fixed_ports_[order.local] = link;
    feed_(input::LinkUp{{link, Transport::udp, order.first_hop}});
}

void DataPlane::open_tcp(const effect::OpenLink& order) {
    platform::Fd socket = open_socket(Transport::tcp, order.local);
    proxy_ = handshake_for(order.to, order.proxy_login);
    tcp_.emplace(io_, std::move(socket), order.first_hop, proxy_.get(),
                 [this, order](platform::Fd connected, const std::string& problem) {
                     finish_tcp(order, std::move(connected), problem);
                 });
}

void DataPlane::finish_tcp(const effect::OpenLink& order, platform::Fd socket, const std::string& problem) try {
    if (!problem.empty()) throw Error{problem, ""};
    const IpAddress source = platform::local_endpoint(socket.get()).address;
    const ConnectionConfig& to = order.to;
    if (to.transport == Transport::tcp) {
        return feed_(input::LinkUp{engine_.add_tcp(std::move(socket), proxy_ ? proxy_->leftover() : Bytes{}), source});
    }
    Endpoint far = dynamic_cast<const Socks5&>(*proxy_).relay();
    if (far.address.is_unspecified()) far.address = order.first_hop.address;
    auto relay = std::make_unique<SocksRelay>(std::move(socket), open_socket(Transport::udp, {{far.address.family}}),
                                              far, socks5_datagram_header({to.host, to.port}));
    const Path path{add_udp(relay->take_engine_socket()), Transport::udp, relay->entrance()};
    relays_[path.link] = std::move(relay);
    feed_(input::LinkUp{path, source});
} catch (const Error& error) {
    using State = ProxyHandshake::State;
    LinkFailed failure{LinkFailed::Cause::unreachable, error};
    if (proxy_ && proxy_->state() == State::login_needed) failure.cause = LinkFailed::Cause::login_needed;
    if (proxy_ && proxy_->state() == State::login_rejected) failure.cause = LinkFailed::Cause::login_rejected;
    feed_(failure);
}

void DataPlane::cancel_link() {
    tcp_.reset();
    proxy_.reset();
}

void DataPlane::close_link(LinkId link) {
    if (std::ranges::any_of(fixed_ports_, [&](const auto& entry) { return entry.second == link; })) return;
    engine_.close_link(link);
    relays_.erase(link);
}

void DataPlane::announce(const std::string& cipher) {
    const DataConfig& data = config_->data;
    std::vector<std::string> ciphers = cipher.empty() ? data.ciphers : std::vector{cipher};
    const std::string implementation = ciphers.empty() ? "" : describe_implementation(ciphers.front());
    for (std::string& name : ciphers) name = describe_cipher(name, data.digest);
    const std::string line =
        fmt::format("traffic: {} ({}); offloads: {}{}", join(ciphers, " or "), describe_key_exchange(config_->mode),
                    engine_.offloads().to_string(), implementation);
    if (std::exchange(announced_, line) != line) log::info("{}", line);
}

void DataPlane::complete(TunnelReport& report) const {
    const EngineDrops drops = engine_.drops();
    for (const std::string& name : engine_.offloads().names()) report.offloads.push_back(to_lower(name));
    report.other_drops = {{"link_receive", drops.link_receive},
                          {"device_write", drops.device_write},
                          {"device_queue", device_index_ != 0 ? host_.call(request::DeviceDrops{}) : 0},
                          {"control_queue", drops.control_queue}};
}

}  // namespace vpn::app
