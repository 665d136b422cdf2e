// The steps of a RemoteClient between its authentication and its push.

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "core/peering/options_string.hpp"
#include "core/server/client_push.hpp"
#include "core/server/gateway.hpp"
#include "core/server/remote_client.hpp"

namespace vpn {
namespace {

/// Ids go round, so that late packets of one client rarely meet the next.
std::uint32_t allocate_peer_id(ServerState& state) {
    std::uint32_t id = 0;
    do {
        id = std::exchange(state.next_peer_id, (state.next_peer_id + 1) % no_peer_id);
    } while (!state.peer_ids.insert(id).second);
    return id;
}

/// Whom the pool remembers an address for. Where a name may be shared, that is one run of one device.
std::string lease_owner(const Config& config, const ClientInfo& client) {
    if (!config.server.duplicate_cn && !client.name.empty()) return printable(client.name);
    if (!client.claimed_name.empty()) return client.claimed_name;
    const std::string_view instance = client.peer_info.get(instance_variable);
    return instance.empty() ? "" : fmt::format("\n{}\n{}", client.name, instance);
}

/// An address that a file or a script fixes for an absent client looks free, and firewall rules may trust it.
std::optional<IpAddress> wished_address(const Config& config, const ClientInfo& client) {
    const bool may_be_fixed = !config.server.client_config_dir.empty() || config.scripts.has(Hook::client_connect) ||
                              config.scripts.management_judges;
    if (may_be_fixed) return std::nullopt;
    return IpAddress::parse(client.peer_info.get(last_address_variable));
}

/// A peer that pulls from a point-to-point server gets the other end of its link.
std::optional<InterfaceAddress> other_end(const std::optional<InterfaceAddress>& ours) {
    if (!ours || !ours->peer) return std::nullopt;
    return InterfaceAddress{{*ours->peer, ours->local.prefix}, ours->local.address};
}

/// Rules never cut a client off from the server's own name service. While we lack the port, it is another program's.
std::vector<AccessRule> access_rules_for(const ServerState& state, const ClientSettings& settings) {
    std::vector<AccessRule> rules = settings.access;
    if (state.name_server && !rules.empty()) {
        rules.push_back({Network::host(*state.name_server), AccessRule::Service::tcp_and_udp, dns_port, dns_port});
    }
    return rules;
}

bool same_local_address(const std::optional<InterfaceAddress>& a, const std::optional<InterfaceAddress>& b) {
    return a && b && a->local.address == b->local.address;
}

}  // namespace

void RemoteClient::admit(const std::string& claimed_name, Instant now) {
    if (stage_ != Milestone::authenticated) return;
    if (!claimed_name.empty()) {
        info_->claimed_name = claimed_name;
        info_->peer_info.set(host_name_variable, claimed_name);  // for scripts
        state_.claims.emplace(claimed_name, info_->id);
    }
    const Config& config = *state_.config;
    if (!state_.point_to_point()) {
        if (info_->peer_info.offers(Feature::p2p_negotiation)) {
            return refuse({"it is set up point to point; give it `client` and no ifconfig",
                           "this server hands out addresses; use `client` and no ifconfig"},
                          now);
        }
        stage_ = Milestone::awaiting_settings;
        return state_.events.push(server::FindSettings{info_});
    }
    admitting_->settings = default_client_settings(config);
    info_->ipv4 = other_end(config.device.ipv4);
    info_->ipv6 = other_end(config.device.ipv6);
    if (agree_terms(now)) start_tunnel(now);
}

void RemoteClient::answer_settings(ClientSettings settings, Instant now) {
    if (stage_ != Milestone::awaiting_settings && stage_ != Milestone::awaiting_connect) return;
    if (!take_settings(std::move(settings), now)) return;
    if (std::exchange(stage_, Milestone::awaiting_connect) == Milestone::awaiting_settings) {
        state_.events.push(server::Connect{info_});
    }
}

void RemoteClient::answer_connect(ClientSettings settings, Instant now) {
    if (stage_ != Milestone::awaiting_connect || !take_settings(std::move(settings), now) || !agree_terms(now)) return;
    stage_ = Milestone::awaiting_routes;
    if (!admitting_->settings.user.empty()) info_->user = admitting_->settings.user;
    configured_routes_ = wanted_routes(admitting_->settings);
    ask_for_routes(configured_routes_);
}

void RemoteClient::answer_routes(const std::vector<Network>& approved, Instant now) {
    if (stage_ == Milestone::awaiting_routes) start_tunnel(now);
    if (stage_ != Milestone::running) return;
    set_routes(approved);
    routes_pending_ = false;
    if (auto next = std::exchange(next_routes_, std::nullopt)) ask_for_routes(std::move(*next));
}

/// One question at a time, or a slow answer could bring back a route that has since been withdrawn.
void RemoteClient::ask_for_routes(std::vector<Network> routes) {
    if (std::exchange(routes_pending_, true)) {
        next_routes_ = std::move(routes);
    } else {
        state_.events.push(server::ApproveRoutes{info_, std::move(routes)});
    }
}

bool RemoteClient::has_proved(const ClientSettings& settings, Instant now) {
    if (!settings.totp || settings.totp == info_->totp) return true;
    refuse_for_now("its file has a new `totp`, so it must log in again", "its configuration has changed", now);
    return false;
}

bool RemoteClient::take_settings(ClientSettings settings, Instant now) {
    if (settings.disabled) {
        refuse({"its own configuration disables it"}, now);
        return false;
    }
    if (!has_proved(settings, now)) return false;
    const DeviceConfig& device = state_.config->device;
    if (same_local_address(settings.ipv4, device.ipv4) || same_local_address(settings.ipv6, device.ipv6)) {
        refuse({.reason = "its fixed address is the server's own; choose another", .is_our_fault = true}, now);
        return false;
    }
    file_addresses(false);
    const std::string owner = lease_owner(*state_.config, *info_);
    const auto wish = wished_address(*state_.config, *info_);
    if (!state_.addressing.assign(Family::v4, ipv4_, settings.ipv4, owner, wish) ||
        !state_.addressing.assign(Family::v6, ipv6_, settings.ipv6, owner)) {
        refuse_for_now("the address pool is used up; give the server a larger network", "it has no address free", now);
        return false;
    }
    file_addresses(true);
    info_->ipv4 = ipv4_.address;
    info_->ipv6 = ipv6_.address;
    admitting_->settings = std::move(settings);
    return true;
}

void RemoteClient::file_addresses(bool held) {
    for (const auto& address : {ipv4_.address, ipv6_.address}) {
        if (!address) continue;
        const IpAddress& local = address->local.address;
        if (held) {
            state_.address_holders[local] = info_->id;
        } else if (state_.holder_of(local) == info_->id) {
            state_.address_holders.erase(local);
        }
    }
}

void RemoteClient::yield_address(const IpAddress& address, const ClientInfo& claimant, Instant now) {
    if ((address.is_v4() ? ipv4_ : ipv6_).is_fixed) {
        // Sending it away would have the two take turns for ever.
        return log::limited(log::Level::warning, "{}: loses its traffic to {}, which has the same fixed address {}",
                            info_->label(), claimant.label(), address);
    }
    dismiss(fmt::format("{} is fixed for {}; keep fixed addresses out of the pool", address, claimant.label()),
            restart_order("the address is needed"), now);
}

void RemoteClient::refuse_for_now(std::string reason, std::string_view for_client, Instant now) {
    if (info_->peer_info.offers(Feature::temporary_refusal)) {
        return send_refusal({std::move(reason), fmt::format("TEMP[backoff 5]:{}", for_client)}, now);
    }
    close(std::move(reason), fmt::format("RESTART,[PN]{}", for_client), now);
}

bool RemoteClient::agree_terms(Instant now) {
    const Config& config = *state_.config;
    const auto& [offer, settings] = *admitting_;
    terms_ = pulls_ ? choose_terms(settings.ciphers, config.data.cipher, offer) : p2p_terms(config, offer);
    if (terms_.cipher.empty()) {
        refuse({explain_no_shared_cipher(settings.ciphers, offer),
                fmt::format("Data channel cipher negotiation failed (no shared cipher); the server allows {}",
                            join(settings.ciphers, ":"))},
               now);
        return false;
    }
    if (!pulls_) {
        terms_.peer_id = p2p_peer_id(terms_, offer, session_);
    } else if (offer.info.offers(Feature::data_v2)) {
        terms_.peer_id = peer_id_ = allocate_peer_id(state_);
    }
    info_->cipher = terms_.cipher;
    info_->peer_id = terms_.peer_id.value_or(no_peer_id);
    return true;
}

void RemoteClient::start_tunnel(Instant now) {
    const Config& config = *state_.config;
    const std::unique_ptr<Admitting> admitted = std::move(admitting_);
    auto& [offer, settings] = *admitted;
    state_.directory.add(info_, upstream_name_servers(config, settings.pushes));
    settings.pushes = with_name_server(config, std::move(settings.pushes), state_.name_server, *info_);

    PeerOptions options = peer_options_for(config, terms_, unix_time_at(now, state_.unix_time_at_boot));
    options.framing = migrated_framing(config, offer).value_or(settings.framing);
    options.line = settings.line;
    keyed_.emplace(session_, state_.switchboard.add_peer(options, info_->path), config, terms_, settings.liveness,
                   state_.transmitter, now);
    keyed_->peer->set_access_rules(access_rules_for(state_, settings));  // it has no address to send from yet
    if (state_.point_to_point()) state_.switchboard.set_default_peer(keyed_->peer);
    stage_ = Milestone::running;

    if (pulls_) unsent_push_ = options_to_push(config, settings, *info_, offer, terms_);
    remember_pushes(settings.pushes);
    const bool framing_is_pushed = !options_named(unsent_push_, {"compress", "comp-lzo"}).empty();
    warn_of_differences(info_->label(), offer.options, config, options, framing_is_pushed);
    log::info("{}: connected{}{}, {}", info_->label(),
              info_->ipv4 ? " as " + info_->ipv4->local.address.to_string() : "",
              info_->ipv6 ? ", " + info_->ipv6->local.address.to_string() : "", terms_.cipher);
    state_.events.push(server::Joined{info_});
}

std::vector<Network> RemoteClient::wanted_routes(const ClientSettings& settings) const {
    std::vector<Network> routes;
    if (state_.config->device.type == DeviceType::tap) return routes;
    for (const auto& address : {info_->ipv4, info_->ipv6}) {
        if (address) routes.push_back(Network::host(address->local.address));
    }
    routes.insert(routes.end(), settings.iroutes.begin(), settings.iroutes.end());
    return routes;
}

void RemoteClient::keep_only_routes(const std::vector<Network>& routes) {
    Peer& peer = *keyed_.value().peer;
    const std::set<Network> kept{routes.begin(), routes.end()};
    for (const Network& route : state_.switchboard.routes_of(peer)) {
        if (!kept.contains(route)) state_.switchboard.remove_route(route, peer);
    }
}

void RemoteClient::withdraw_routes(const ClientSettings& settings) {
    if (stage_ == Milestone::running) keep_only_routes(wanted_routes(settings));
}

void RemoteClient::update_routes(const ClientSettings& settings) {
    const std::vector<Network> former = std::exchange(configured_routes_, wanted_routes(settings));
    const std::set<Network> wanted_before{former.begin(), former.end()};
    const std::set<Network> held = state_.switchboard.routes_of(*keyed_.value().peer);
    std::vector<Network> routes = configured_routes_;
    // What another session has taken stays with it: often that is the same device, and this session is dead.
    std::erase_if(routes, [&](const Network& route) {
        return wanted_before.contains(route) && !held.contains(route) && state_.switchboard.has_route(route);
    });
    const bool lacks_some = std::ranges::any_of(routes, [&](const Network& route) { return !held.contains(route); });
    if (lacks_some || configured_routes_ != former) ask_for_routes(std::move(routes));
}

void RemoteClient::set_routes(const std::vector<Network>& routes) {
    keep_only_routes(routes);
    Peer& peer = *keyed_.value().peer;
    for (const Network& route : routes) {
        if (!state_.switchboard.add_route(route, peer) || info_->is_own_address(route)) continue;
        log::limited(log::Level::warning, "{}: takes {} from another client; give the iroute to only one, then reload",
                     info_->label(), route);
    }
}

void RemoteClient::remember_pushes(const std::vector<std::string>& pushes) {
    if (!state_.latest_pushes || *state_.latest_pushes != pushes) {
        state_.latest_pushes = std::make_shared<const PushedOptions>(pushes);
    }
    configured_pushes_ = state_.latest_pushes;
}

void RemoteClient::update_settings(const ClientSettings& settings, Instant now) {
    if (stage_ != Milestone::running || state_.point_to_point()) return;
    if (settings.disabled) return refuse({"its own configuration now disables it"}, now);
    if (!has_proved(settings, now)) return;
    keyed_.value().keepalive.set_limits(settings.liveness, now);
    keyed_->peer->set_access_rules(access_rules_for(state_, settings));
    update_routes(settings);
    state_.directory.add(info_, upstream_name_servers(*state_.config, settings.pushes));
    // Any other client keeps what it was pushed until it next connects.
    if (!info_->peer_info.offers(Feature::live_update) || !unsent_push_.empty()) return;
    // On an update of routes, OpenVPN 2.7 and 3 lose their profile's own, and 2.7 leaves the full tunnel. They get none
    // of such a change, since its DNS servers may lie behind its routes.
    const bool takes_routes = !info_->peer_info.get(instance_variable).empty();
    const PushedOptions pushes = with_name_server(*state_.config, settings.pushes, state_.name_server, *info_);
    if (!takes_routes && routes_differ(*configured_pushes_, pushes)) return;
    const PushedOptions update = push_difference(*configured_pushes_, pushes);
    if (!update.empty()) send_push(push_update, update);
    remember_pushes(pushes);
}

}  // namespace vpn
