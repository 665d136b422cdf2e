#include "core/config/summary.hpp"

#include "core/base/format.hpp"
#include "core/base/text.hpp"

namespace vpn {
namespace {

template <typename Enum, std::size_t count>
const char* word_for(Enum value, const char* const (&words)[count]) {
    return words[static_cast<std::size_t>(value)];
}

std::string summary_line(std::string_view label, std::string_view text) {
    return text.empty() ? "" : fmt::format("{:<10}{}\n", fmt::format("{}:", label), printable(text));
}

template <typename Link>
std::string link_summary(const Link& link) {
    return fmt::format("{} port {} {}{}", link.host.empty() ? "*" : link.host, link.port,
                       word_for(link.transport, {"udp", "tcp"}), link.family ? word_for(*link.family, {"4", "6"}) : "");
}

std::string device_summary(const Config& config) {
    const DeviceConfig& device = config.device;
    std::string text = device.name.empty() ? word_for(device.type, {"tun", "tap", "null"}) : device.name;
    text += fmt::format(", MTU {}", config.link.tun_mtu);
    for (const auto& address : {device.ipv4, device.ipv6}) {
        if (address) text += fmt::format(", {}", address->local);
        if (address && address->peer) text += fmt::format(" to {}", *address->peer);
    }
    return text;
}

std::string route_address_summary(const RouteAddress& address) {
    if (address.kind == RouteAddress::Kind::literal) return address.address.to_string();
    return word_for(address.kind, {"", address.hostname.c_str(), "vpn_gateway", "net_gateway", "remote_host"});
}

std::string routing_summary(const Config& config) {
    std::string text;
    if (config.routing.redirect_ipv4) text += summary_line("Route", "all of IPv4");
    if (config.routing.redirect_ipv6) text += summary_line("Route", "all of IPv6");
    for (const RouteConfig& route : config.routing.routes) {
        text += summary_line("Route", fmt::format("{}/{} via {}", route_address_summary(route.destination),
                                                  route.prefix, route_address_summary(route.gateway)));
    }
    for (const Endpoint& server : config.dns.effective().servers) text += summary_line("DNS", server.to_string());
    return text;
}

}  // namespace

std::string summarise(const Config& config) {
    std::string text = summary_line(
        "Mode",
        fmt::format("{}; {}",
                    word_for(config.mode, {"OpenVPN's static key", "shared key with forward secrecy", "certificates"}),
                    word_for(config.role, {"client", "server", "point to point, TLS client",
                                           "point to point, TLS server", "point to point"})));
    for (const ConnectionConfig& connection : config.connections) {
        const std::string proxy =
            connection.proxy ? fmt::format(", by proxy {} port {}", connection.proxy->host, connection.proxy->port)
                             : "";
        text += summary_line("Remote", link_summary(connection) + proxy);
    }
    for (const ListenerConfig& listener : config.listeners) text += summary_line("Listen", link_summary(listener));
    text += summary_line("Device", device_summary(config));
    text += summary_line("Ciphers", config.data.ciphers.empty() ? config.data.cipher : join(config.data.ciphers, ":"));
    text += summary_line("Digest", config.data.digest);
    if (config.credentials.login) text += summary_line("User", config.credentials.login->user);
    text += routing_summary(config);
    for (const auto& pool : {config.server.ipv4_pool, config.server.ipv6_pool}) {
        if (pool) text += summary_line("Pool", fmt::format("{} to {}", pool->first, pool->last));
    }
    for (const std::string& option : config.server.pushes) text += summary_line("Push", option);
    return text;
}

}  // namespace vpn
