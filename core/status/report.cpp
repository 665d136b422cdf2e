#include "core/status/report.hpp"

namespace vpn {

std::vector<DropCount> drops_of(const Traffic& traffic) {
    std::vector<DropCount> drops;
    for (std::size_t index = 0; index < drop_reasons; ++index) {
        drops.push_back({std::string{name_of(static_cast<Drop>(index))}, traffic.drops[index]});
    }
    return drops;
}

std::vector<std::string> ClientReport::addresses() const {
    std::vector<std::string> texts;
    if (ipv4) texts.push_back(ipv4->to_string());
    if (ipv6) texts.push_back(ipv6->to_string());
    return texts;
}

std::vector<DropCount> TunnelReport::all_drops() const {
    std::vector<DropCount> drops = drops_of(traffic);
    drops.insert(drops.end(), other_drops.begin(), other_drops.end());
    return drops;
}

std::string_view transport_label(Transport transport) {
    return transport == Transport::udp ? "udp" : "tcp";
}

std::string_view name_of(TunnelKind kind) {
    return std::array{"client", "server", "point-to-point"}.at(static_cast<std::size_t>(kind));
}

std::string_view name_of(TunnelState state) {
    constexpr std::array names{"starting",     "resolving", "dialing",      "waiting", "authenticating",
                               "auth-pending", "connected", "reconnecting", "stopping"};
    static_assert(names.size() == tunnel_states);
    return names.at(static_cast<std::size_t>(state));
}

}  // namespace vpn
