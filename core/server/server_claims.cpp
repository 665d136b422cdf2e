// How a Server names the clients of a shared key, who have only their own word for who they are.
//
// Hosts that claim one name become NAME, NAME-2 and so on, and the pool remembers an address for each. A client that
// has just started may be one of those after a crash, so they are probed while it waits, and it takes the place of one
// that stays silent. A client that is reconnecting takes nobody's place, so no two can evict each other for ever.

#include <algorithm>
#include <string>
#include <vector>

#include "core/base/format.hpp"
#include "core/server/server.hpp"

namespace vpn {
namespace {

constexpr int most_namesakes = 99;
constexpr Duration namesake_patience = 2s;
constexpr Duration namesake_probe_interval = 100ms;

std::string name_asked_for(const Config& config, const ClientInfo& client) {
    constexpr std::size_t longest = 60;  // a DNS label, less the number
    if (config.mode != Mode::psk || config.role != Role::server || config.server.username_as_common_name) return {};
    return dns_label(client.peer_info.get(host_name_variable).substr(0, longest));
}

/// In the order of preference.
std::vector<std::string> names_for_claim(const std::string& name) {
    if (name.empty()) return {};
    std::vector<std::string> names;
    if (name != own_host_label) names.push_back(name);
    for (int number = 2; number <= most_namesakes; ++number) names.push_back(fmt::format("{}-{}", name, number));
    return names;
}

/// Its traffic counts, since a probe may be stuck behind that, and none is sent while a message awaits its ack.
Instant last_sign_of_life(const RemoteClient& client) {
    const Peer* peer = client.peer();
    return std::max(client.session().last_heard(), peer != nullptr ? peer->stats().last_received : Instant{});
}

}  // namespace

std::optional<std::string> Server::settle_claim(Entry& entry, Instant now) {
    const ClientInfo& newcomer = entry.client->info();
    entry.asked_name = name_asked_for(*state_.config, newcomer);
    const std::vector<std::string> names = names_for_claim(entry.asked_name);
    const auto is_free = [&](const std::string& name) { return !state_.claims.contains(name); };
    if (const auto last_address = IpAddress::parse(newcomer.peer_info.get(last_address_variable))) {
        const auto last = std::ranges::find(names, state_.addressing.owner_of(*last_address));
        if (last != names.end() && is_free(*last)) return *last;
    } else {
        entry.claiming_since = std::min(entry.claiming_since, now);
        std::vector<ClientId> silent;
        for (const std::string& name : names) {
            const auto claim = state_.claims.find(name);
            if (claim == state_.claims.end()) continue;
            const Entry& holder = clients_.at(claim->second);
            if (holder.asked_name != entry.asked_name) continue;  // a host that is really called NAME-2
            if (std::max(last_sign_of_life(*holder.client), holder.seated_at) < entry.claiming_since)
                silent.push_back(claim->second);
        }
        if (!silent.empty() && now < entry.claiming_since + namesake_patience) {
            if (now < entry.probe_at) return std::nullopt;
            for (const ClientId id : silent) clients_.at(id).client->probe();
            entry.probe_at = now + namesake_probe_interval;
            return std::nullopt;
        }
        if (!silent.empty()) {
            Entry& former = clients_.at(silent.front());
            std::string name = former.client->info().claimed_name;
            former.client->dismiss("it is silent, and its host seems to have started anew",
                                   restart_order("another has taken its place"), now);
            settle(silent.front(), former, now);
            return name;
        }
    }
    const auto first = std::ranges::find_if(names, is_free);
    return first != names.end() ? *first : "";
}

}  // namespace vpn
