#include "core/doctor/subject.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/server/gateway.hpp"
#include "core/status/report.hpp"
#include "core/tunnel/device_plan.hpp"

template <vpn::AddressLike T>
struct nlohmann::adl_serializer<T> {
    static void to_json(json& out, const T& address) { out = address.to_string(); }
    static void from_json(const json& in, T& address) { address = T::parse(in.get<std::string>()).value_or(T{}); }
};

template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
    static void to_json(json& out, const std::optional<T>& value) { out = value ? json(*value) : json{}; }
    static void from_json(const json& in, std::optional<T>& value) {
        value = in.is_null() ? std::nullopt : std::optional{in.get<T>()};
    }
};

namespace vpn::doctor {
namespace {

/// Among fewer, one lost packet looks like a bad line.
constexpr std::uint64_t packets_to_judge_loss = 50;
constexpr UnixTime refusal_memory = 300;

/// Under net30 the gateway is an address that nobody has. The server's is the first of the pool, to which it pushes a
/// route: to that address alone, or to the whole pool.
std::optional<IpAddress> far_end_of(const Config& config, const Routes& routes) {
    const auto& own = config.device.ipv4;
    if (!own) return routes.gateway_ipv6;
    if (config.role != Role::client || config.device.topology != Topology::net30 || !own->peer)
        return routes.gateway_ipv4;
    const IpAddress& address = own->local.address;
    for (int prefix = 29; prefix >= 16; --prefix) {
        const Network pool{address.masked(prefix), prefix};
        for (const Route& route : routes.routes) {
            if (route.destination == pool || route.destination == Network::host(pool.address.plus(1)))
                return pool.address.plus(1);
        }
    }
    return own->peer;
}

/// By the kernel's rule. The doctor, as root, makes paths under /proc of it.
bool could_name_device(const std::string& name) {
    constexpr std::size_t longest = 15;
    return name.size() <= longest && name != "." && name != ".." && name.find_first_of("/: ") == std::string::npos &&
           without_control_characters(name) == name;
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Subject, name, profile, is_server, dials, is_tls_client, spurns_offloads, ports,
                                   certificate_warnings, device, mtu, far_end, routes, bypassed, is_full,
                                   lets_queries_out, name_servers, own_domain, encrypts_queries, masquerades, forwarded,
                                   serves_names, relays_all_names, state, reason, peer, over_tcp, is_path_checked,
                                   offloads, peer_clock_lead, packets_in, path_mtu, clients, loss, refusal)

void Subject::take(const Config& config, const DevicePlan& plan) {
    profile = config.config_path;
    is_server = config.role == Role::server;
    dials = config.dials();
    is_tls_client = config.mode != Mode::static_key && !config.is_tls_server();
    spurns_offloads = config.process.offloads != Offloads{};
    for (const ListenerConfig& each : config.listeners)
        ports.emplace_back(each.transport, Endpoint{{each.family.value_or(Family::v4)}, each.port});

    mtu = plan.link.mtu;
    if (!is_server) far_end = far_end_of(config, plan.routes);
    if (config.device.set_addresses && config.routing.table == 0) routes = tunnel_networks(plan);
    for (const Route& route : plan.routes.routes) {
        if (route.via != Route::Via::tunnel) bypassed.push_back(route.destination);
    }
    is_full = !routes.empty() && config.routing.set_routes && config.routing.takes_all(Family::v4);
    lets_queries_out = config.routing.bypass_dns || config.dns.apply == DnsConfig::Apply::off;
    Resolvers resolvers = config.dns.effective();
    name_servers = resolvers.servers;
    if (!is_full && !resolvers.routed_domains.empty() && std::ranges::count(resolvers.routed_domains, ".") == 0)
        own_domain = resolvers.routed_domains.front();
    encrypts_queries = resolvers.demands["transport"].starts_with("Do");

    masquerades = config.routing.nat;
    forwarded = masquerades ? plan.nat : plan.beyond;
    serves_names = plan.names.address;
    relays_all_names = serves_names && !pushes_name_server(config.server.pushes) &&
                       std::ranges::count(networks_beyond(config, {}), 0, &Network::prefix) > 0;
}

void Subject::take(const TunnelReport& report, UnixTime now) {
    name = report.name;
    device = report.device;
    state = name_of(report.state);
    // A stall alone explains nothing, and the attempt that follows it will.
    if (!report.reason.ends_with("; connecting anew")) reason = report.reason;
    over_tcp = report.peer && report.transport == Transport::tcp;
    offloads = report.offloads;
    packets_in = report.traffic.packets_in;
    path_mtu = report.path_mtu;
    clients = report.client_count;
    if (report.failed_logins.last_at + refusal_memory > now) refusal = report.failed_logins.last;

    const auto note_if_worst = [this](const std::string& who, const auto& line) {
        const double lost = std::max(line.line.loss_in.value_or(0), line.line.loss_out.value_or(0));
        if (line.transport == Transport::tcp || line.traffic.packets_in < packets_to_judge_loss || lost <= loss) return;
        loss = lost;
        peer = who;
    };
    if (report.peer) note_if_worst(peer = report.peer->to_string(), report);
    for (const ClientReport& client : report.clients)
        note_if_worst(fmt::format("'{}' at {}", client.name, client.remote), client);
}

std::string Subject::serialize() const {
    return nlohmann::json(*this).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

Subject Subject::parse(const std::string& text) try {
    Subject subject = nlohmann::json::parse(text).get<Subject>();
    if (!could_name_device(subject.device)) throw Error{"the tunnel names a device that cannot exist", "restart it"};
    return subject;
} catch (const nlohmann::json::exception&) {
    throw Error{"the tunnel's answer makes no sense", "restart it, if it is older than this program"};
}

}  // namespace vpn::doctor
