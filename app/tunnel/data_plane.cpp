#include "app/tunnel/data_plane.hpp"

#include "app/tunnel/dial/address_book.hpp"
#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "crypto/stages/cipher.hpp"
#include "crypto/tls/context.hpp"
#include "platform/host/host.hpp"

namespace vpn::app {
namespace {

std::size_t worker_count(const Config& config) {
    if (config.process.threads > 0) return static_cast<std::size_t>(config.process.threads);
    return config.role == Role::server ? Engine::automatic_threads() : 1;
}

std::optional<IpAddress> ipv6_refuser(const Config& config) {
    if (config.role != Role::server || !config.routing.block_ipv6) return std::nullopt;
    const auto& own = config.device.ipv6;
    return own && own->peer ? own->peer : IpAddress::parse("fe80::7");  // as OpenVPN's manual has it
}

SwitchboardOptions switchboard_options(const Config& config) {
    return {.format = config.mode == Mode::static_key ? WireFormat::static_key : WireFormat::tls,
            .tap = config.device.type == DeviceType::tap,
            .client_to_client = config.server.client_to_client,
            .max_macs_per_peer = config.server.max_routes_per_client,
            .ipv6_refuser = ipv6_refuser(config)};
}

/// Bounds what each of a server's stalled connections can make it keep. A client's one peer may push any MTU.
std::size_t largest_packet_from_peers(const Config& config) {
    constexpr int room_for_headers = 600;
    if (config.role != Role::server) return EngineOptions{}.largest_tcp_packet;
    return static_cast<std::size_t>(std::max(config.link.tun_mtu, default_tun_mtu)) +
           static_cast<std::size_t>(config.link.tun_mtu_extra + room_for_headers);
}

EngineOptions engine_options(const Config& config, std::size_t threads) {
    const OffloadConfig& allowed = config.process.offloads;
    return {.threads = threads,
            .offloads = {allowed.checksum, allowed.tso, allowed.uso, allowed.gso, allowed.gro},
            .moderates = config.process.moderation,
            .single_peer = config.role != Role::server,
            .largest_tcp_packet = largest_packet_from_peers(config)};
}

EngineHandlers with_device_lost(EngineHandlers handlers, std::function<void()> device_lost) {
    handlers.device_lost = std::move(device_lost);
    return handlers;
}

platform::SocketRequest listener_request(const ListenerConfig& listener, std::size_t workers) {
    platform::SocketRequest request{.transport = listener.transport};
    if (listener.host.empty()) {
        request.local.address.family = listener.family.value_or(Family::v6);
    } else {
        request.local = resolve_local(listener.host, listener.family);
    }
    const IpAddress& address = request.local.address;
    request.local.port = listener.port;
    request.dual_stack = !address.is_v4() && address.is_unspecified() && !listener.ipv6_only;
    request.listen = listener.transport == Transport::tcp;
    request.count = request.listen ? 1 : static_cast<int>(workers);
    return request;
}

/// A name is looked up again whenever a stranger calls, as that may be the peer at a new address.
std::function<bool(const Endpoint&)> caller_filter(AddressBook& book, const std::vector<std::string>& hosts) {
    if (hosts.empty()) return {};
    const auto look_up = [&book, hosts] {
        for (const std::string& host : hosts) {
            if (AddressBook::is_literal(host)) continue;
            book.look_up({.name = host, .done = [host](const std::string& problem) {
                              if (!problem.empty())
                                  log::limited(log::Level::warning, "cannot resolve '{}': {}", host, problem);
                          }});
        }
    };
    look_up();
    return [&book, hosts, look_up](const Endpoint& caller) {
        const auto is_caller = [&](const std::string& host) {
            return std::ranges::count(book.addresses(host), caller.address) > 0;
        };
        if (std::ranges::any_of(hosts, is_caller)) return true;
        log::limited(log::Level::warning, "{}: turned away, since `remote` names another host", caller);
        if (book.is_idle()) look_up();
        return false;
    };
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

std::vector<std::string> offload_names(const platform::Offloads& offloads) {
    std::vector<std::string> names;
    for (const auto& [name, on] : {std::pair{"checksum", offloads.checksum},
                                   {"tso", offloads.tso},
                                   {"uso", offloads.uso},
                                   {"gso", offloads.gso},
                                   {"gro", offloads.gro}}) {
        if (on) names.emplace_back(name);
    }
    return names;
}

}  // namespace

DataPlane::DataPlane(TunnelContext& context, EngineHandlers handlers)
    : context_{context},
      threads_{worker_count(context.config)},
      switchboard_{switchboard_options(context.config)},
      engine_{context.io, switchboard_, engine_options(context.config, threads_),
              with_device_lost(std::move(handlers), [this] { device_.recreate(); })},
      device_{context, engine_, threads_} {}

void DataPlane::listen() {
    for (const ListenerConfig& listener : context_.config.listeners) {
        const platform::SocketRequest request = listener_request(listener, threads_);
        std::vector<platform::Fd> sockets = context_.host.open_sockets(request);
        if (request.listen) {
            engine_.add_tcp_listener(std::move(sockets.at(0)), caller_filter(context_.addresses, listener.callers));
        } else {
            engine_.add_udp(std::move(sockets), UdpRole::listen);
        }
        log::info("listening on {} port {}{}", request.listen ? "TCP" : "UDP", listener.port,
                  listener.host.empty() ? "" : " of " + listener.host);
    }
}

void DataPlane::reconfigure(const Config& config) {
    switchboard_.set_options(switchboard_options(config));
}

void DataPlane::announce(const std::string& cipher) {
    const DataConfig& data = context_.config.data;
    std::vector<std::string> ciphers = cipher.empty() ? data.ciphers : std::vector{cipher};
    const std::string implementation = ciphers.empty() ? "" : describe_implementation(ciphers.front());
    for (std::string& name : ciphers) name = describe_cipher(name, data.digest);
    std::string line =
        fmt::format("traffic: {} ({}); offloads: {}{}", join(ciphers, " or "),
                    describe_key_exchange(context_.config.mode), engine_.offloads().to_string(), implementation);
    if (line != announced_) log::info("{}", line);
    announced_ = std::move(line);
}

TunnelReport DataPlane::report(const Keys& keys) const {
    TunnelReport report;
    report.device = device_.name();
    report.addresses = device_.addresses();
    report.offloads = offload_names(engine_.offloads());
    report.traffic = switchboard_.totals();
    const EngineDrops drops = engine_.drops();
    report.other_drops = {{"link_receive", drops.link_receive},
                          {"device_write", drops.device_write},
                          {"device_queue", device_.index() != 0 ? context_.host.device_drops() : 0},
                          {"control_queue", drops.control_queue}};
    if (keys.tls) report.expiries = keys.tls->expiries();
    return report;
}

}  // namespace vpn::app
