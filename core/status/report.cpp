#include "core/status/report.hpp"

namespace vpn {

std::vector<DropCount> drops_of(const Traffic& traffic) {
    std::vector<DropCount> drops;
    for (std::size_t index = 0; index < drop_reasons; ++index) {
        drops.push_back({std::string{name_of(static_cast<Drop>(index))}, traffic.drops[index]});
    }
    return drops;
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
    switch (kind) {
        case TunnelKind::client: return "client";
        case TunnelKind::server: return "server";
        case TunnelKind::point_to_point: break;
    }
    return "point-to-point";
}

std::string_view name_of(TunnelState state) {
    switch (state) {
        case TunnelState::starting: return "starting";
        case TunnelState::resolving: return "resolving";
        case TunnelState::dialing: return "dialing";
        case TunnelState::waiting: return "waiting";
        case TunnelState::authenticating: return "authenticating";
        case TunnelState::auth_pending: return "auth-pending";
        case TunnelState::connected: return "connected";
        case TunnelState::reconnecting: return "reconnecting";
        case TunnelState::stopping: break;
    }
    return "stopping";
}

}  // namespace vpn
