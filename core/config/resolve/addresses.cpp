#include "core/base/format.hpp"
#include "core/config/push.hpp"
#include "core/config/resolve/resolve.hpp"
#include "core/config/table/arguments.hpp"
#include "core/config/table/table.hpp"

namespace vpn::options {
namespace {

constexpr Network default_network{{Family::v4, {10, 8, 0, 0}}, 24};
constexpr Seconds default_ping = 10s;
constexpr Seconds default_ping_timeout = 60s;
/// Fits a 1492-byte path (PPPoE) with the largest headers: IPv6 40, UDP 8, ours 12 and the tag 16.
constexpr int unfragmented_mtu = 1416;
constexpr int ethernet_header_size = 14;

DeviceType device_type_of(const Draft& draft) {
    const std::string& name = draft.config.device.name;
    if (draft.device_type) return *draft.device_type;
    if (name.empty() || name.starts_with("tun")) return DeviceType::tun;
    if (name.starts_with("tap")) return DeviceType::tap;
    if (name == "null") return DeviceType::null;
    throw draft.error("dev", fmt::format("the name '{}' does not tell the device's type", name),
                      "add dev-type tun, or tap");
}

/// OpenVPN needs a `dev` line, so none of its configurations is changed by this.
void default_static_addresses(Draft& draft) {
    DeviceConfig& device = draft.config.device;
    if (draft.given("dev") || draft.given("dev-type") || device.ipv4 || device.ipv6) return;
    const IpAddress listener = default_network.address.plus(1);
    const IpAddress dialler = default_network.address.plus(2);
    device.ipv4 = draft.remotes.empty() ? InterfaceAddress{Network::host(listener), dialler}
                                        : InterfaceAddress{Network::host(dialler), listener};
}

void default_psk_keepalive(Draft& draft) {
    if (!draft.first_given({"keepalive", "ping", "ping-restart", "ping-exit"}).empty()) return;
    draft.keepalive = {default_ping, default_ping_timeout};
    draft.config.liveness.ping = default_ping;
    draft.config.liveness.ping_timeout = default_ping_timeout;
}

void default_psk_server(Draft& draft) {
    Config& config = draft.config;
    config.server.duplicate_cn |= !config.server.username_as_common_name;  // no client has a name
    if (!draft.given("topology")) config.device.topology = Topology::subnet;
    if (!draft.server.network && !config.device.ipv4 && !draft.given("server-bridge"))
        draft.server.network = default_network;
    if (draft.link.link_mtu > 0 || draft.given("server-bridge")) return;
    if (!draft.given("tun-mtu")) {
        draft.link.link.tun_mtu = unfragmented_mtu - (config.device.type == DeviceType::tap ? ethernet_header_size : 0);
    }
    config.server.pushes.insert(config.server.pushes.begin(), fmt::format("tun-mtu {}", draft.link.link.tun_mtu));
}

bool uses_netmasks(const DeviceConfig& device) {
    return device.type == DeviceType::tap || device.topology == Topology::subnet;
}

PoolConfig expand_subnet(Config& config, const Network& network) {
    const IpAddress own = network.address.plus(1);
    const IpAddress next = network.address.plus(2);
    config.device.ipv4 = InterfaceAddress{{own, network.prefix}, std::nullopt};
    if (config.device.type != DeviceType::tap && !config.routing.gateway) config.routing.gateway = next;
    config.server.pushes.push_back(fmt::format("route-gateway {}", own));
    return {next, network.last().plus(-1), network.prefix};
}

PoolConfig expand_point_to_point(Draft& draft, const Network& network) {
    constexpr int longest_prefix = 29;
    if (network.prefix > longest_prefix) {
        throw draft.error("server", "the network is too small for this topology", "add topology subnet, or use a /29");
    }
    Config& config = draft.config;
    const IpAddress own = network.address.plus(1);
    config.device.ipv4 = InterfaceAddress{Network::host(own), network.address.plus(2)};
    config.routing.routes.push_back({Family::v4, {RouteAddress::Kind::literal, network.address}, network.prefix});
    if (config.server.client_to_client) {
        config.server.pushes.push_back(route_option(network));
    } else if (config.device.topology == Topology::net30) {
        config.server.pushes.push_back(fmt::format("route {}", own));
    }
    return {network.address.plus(4), network.last().plus(network.prefix == longest_prefix ? 0 : -4), network.prefix};
}

void expand_ipv4_server(Draft& draft, const Network& network) {
    Config& config = draft.config;
    draft.refuse({"server-bridge"}, "`server` is given too", "remove one of the two");
    if (draft.server.with_pool && config.server.ipv4_pool) {
        throw draft.error("ifconfig-pool", "`server` already makes a pool", "add nopool to the server line");
    }
    draft.ignore({"ifconfig"}, "`server` sets the address");
    const auto pool =
        uses_netmasks(config.device) ? expand_subnet(config, network) : expand_point_to_point(draft, network);
    if (draft.server.with_pool) config.server.ipv4_pool = pool;
    if (config.device.type == DeviceType::tap) return;
    constexpr std::array<const char*, 3> topologies{"net30", "p2p", "subnet"};
    config.server.pushes.push_back(
        fmt::format("topology {}", topologies.at(static_cast<std::size_t>(config.device.topology))));
}

void expand_ipv6_server(Draft& draft, const Network& network) {
    constexpr int small_prefix = 112;
    Config& config = draft.config;
    if (config.server.ipv6_pool)
        throw draft.error("ifconfig-ipv6-pool", "`server-ipv6` already makes a pool", "remove one of the two");
    config.device.ipv6 = InterfaceAddress{{network.address.plus(1), network.prefix}, network.address.plus(2)};
    config.server.ipv6_pool =
        ipv6_pool_from(network.address.plus(network.prefix < small_prefix ? 0x1000 : 2), network.prefix);
}

void expand_bridge(Draft& draft) {
    if (draft.config.device.type != DeviceType::tap)
        throw draft.error("server-bridge", "a bridge needs a tap device", "add dev tap");
    const std::string& gateway = draft.server.bridge_gateway;
    if (!gateway.empty()) draft.config.server.pushes.push_back("route-gateway " + gateway);
}

void expand_keepalive(Config& config, Seconds interval, Seconds timeout) {
    // The server waits longer, so that the client notices first and comes back while its session still stands.
    if (config.liveness.ping_timeout == timeout) config.liveness.ping_timeout = 2 * timeout;
    config.server.pushes.push_back(fmt::format("ping {}", interval.count()));
    config.server.pushes.push_back(fmt::format("ping-restart {}", timeout.count()));
}

void check_pools(Draft& draft) {
    Config& config = draft.config;
    if (config.server.ipv6_pool && !config.device.ipv6) {
        throw draft.error("ifconfig-ipv6-pool", "the server has no IPv6 address of its own", "add ifconfig-ipv6");
    }
    if (!config.server.ipv4_pool) return;
    PoolConfig& pool = *config.server.ipv4_pool;
    const std::optional<InterfaceAddress>& own = config.device.ipv4;
    if (!own && (config.device.type != DeviceType::tap || pool.prefix == 0)) {
        throw draft.error("ifconfig-pool", "the server has no address of its own", "add ifconfig");
    }
    if (!own) return;
    if (pool.prefix == 0) pool.prefix = own->local.prefix;
    if (pool.first <= own->local.address && own->local.address <= pool.last) {
        throw draft.error(draft.given("ifconfig-pool") ? "ifconfig-pool" : "server-bridge",
                          fmt::format("the pool holds the server's own address, {}", own->local.address),
                          "start it further on");
    }
}

void resolve_name_server(Draft& draft) {
    const DeviceConfig& device = draft.config.device;
    ServerConfig& server = draft.config.server;
    if (device.type == DeviceType::null || (!device.ipv4 && !device.ipv6)) {
        throw draft.error("name-server", "the server has no tunnel address to answer on",
                          "add `server` or ifconfig on a tun or tap device, or remove this");
    }
    const auto add = [&](const std::optional<InterfaceAddress>& own, const std::optional<PoolConfig>& pool) {
        if (!own) return;
        const bool is_stated = own->local.address.is_v4() && draft.server.network;
        const Network network = is_stated ? *draft.server.network : own->local.base();
        server.named_networks.push_back(network);
        if (!pool || (network.contains(pool->first) && network.contains(pool->last))) return;
        Network around = Network::host(pool->first);
        while (!around.contains(pool->last)) --around.prefix;
        server.named_networks.push_back(around.base());
    };
    add(device.ipv4, server.ipv4_pool);
    add(device.ipv6, server.ipv6_pool);
}

void check_admission(Draft& draft) {
    const Config& config = draft.config;
    if (config.server.require_client_config && config.server.client_config_dir.empty()) {
        throw draft.error("ccd-exclusive", "there is no folder of client files", "add client-config-dir");
    }
    if (!config.server.tokens) draft.ignore({"auth-gen-token-secret"}, "there is no auth-gen-token");
    if (config.scripts.has(Hook::user_pass_verify)) return;
    if (config.tls.settings.client_certificate != crypto::ClientCertificate::require) {
        throw draft.error("verify-client-cert", "with no certificate and no password, anyone could connect",
                          "add auth-user-pass-verify");
    }
    draft.refuse({"username-as-common-name", "auth-user-pass-optional"}, "nothing checks user names",
                 "add auth-user-pass-verify");
}

}  // namespace

void resolve_device(Draft& draft) {
    Config& config = draft.config;
    DeviceConfig& device = config.device;
    device.type = device_type_of(draft);
    if (device.name == "tun" || device.name == "tap" || device.name == "null") device.name.clear();
    device.node = draft.absolute(device.node);
    if (device.type == DeviceType::tap && device.ipv4 && device.ipv4->peer) {
        throw draft.error("ifconfig", "on a tap device the second argument is a netmask",
                          "write it like 255.255.255.0");
    }
    if (device.mac_address && device.type != DeviceType::tap)
        throw draft.error("lladdr", "only a tap device has a MAC address", "remove it");
    check_access_rules(draft, device.type);
    const RoutingConfig& routing = config.routing;
    if (routing.table != 0 && routing.set_routes && (routing.redirect_ipv4 || routing.redirect_ipv6)) {
        throw draft.error("redirect-gateway", "with route-table, only your own rules send traffic into the tunnel",
                          "remove one of the two; `route 0.0.0.0/0` or `route ::/0` gives that table a default route");
    }

    if (config.mode == Mode::static_key) default_static_addresses(draft);
    if (config.mode == Mode::psk) default_psk_keepalive(draft);
}

void resolve_server(Draft& draft) {
    Config& config = draft.config;
    if (config.role != Role::server) {
        config.server.pushes.clear();
        return;
    }
    if (config.mode == Mode::psk) default_psk_server(draft);
    if (draft.server.network) expand_ipv4_server(draft, *draft.server.network);
    if (draft.server.ipv6_network) expand_ipv6_server(draft, *draft.server.ipv6_network);
    if (draft.given("server-bridge")) expand_bridge(draft);
    if (draft.given("tcp-nodelay")) config.server.pushes.emplace_back("socket-flags TCP_NODELAY");
    if (draft.keepalive) expand_keepalive(config, draft.keepalive->first, draft.keepalive->second);
    check_pools(draft);
    if (!config.server.name_domain.empty()) resolve_name_server(draft);
    check_admission(draft);
}

}  // namespace vpn::options
