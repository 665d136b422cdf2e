#include "core/server/server.hpp"

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "crypto/random.hpp"
#include "crypto/tls/context.hpp"

namespace vpn {
namespace {

using Milestone = RemoteClient::Milestone;

constexpr WaitingRoom::Limits handshake_limits{.total = 1024, .per_sender = 256, .protection = 3s};
/// Nobody is put out: a person may be at a login page. Whoever finds it full stays among the handshakes.
constexpr WaitingRoom::Limits verdict_limits{.total = 1024, .per_sender = 256};
constexpr WaitingRoom::Limits silent_link_limits{.total = 512, .per_sender = 256, .protection = 0s};
constexpr Duration silent_link_life = 10s;
/// Without auth-gen-token. A token is good for twice this, so a laptop that sleeps for a night is not asked for a code.
constexpr Seconds totp_token_renewal = 12h;
constexpr const char* session_is_taken = "a session is running, and single-session allows no other";

/// Clients with the same seat cannot both be connected.
std::string seat_for(const ServerState& state, const ClientInfo& client) {
    if (state.point_to_point()) return {};
    if (!state.config->server.duplicate_cn && !client.name.empty()) return client.name;
    const std::string_view instance = client.peer_info.get(instance_variable);
    return instance.empty() ? fmt::format("\n{}", client.id)
                            : fmt::format("{}\n{}\n{}", client.name, client.user, instance);
}

}  // namespace

Server::Server(std::shared_ptr<const Config> config, std::shared_ptr<const Keys> keys, Switchboard& switchboard,
               Transmitter& transmitter, UnixTime unix_time_at_boot)
    : state_{config, keys, switchboard, transmitter, unix_time_at_boot, Addressing{*config}, Directory{*config}},
      gate_{*config, *keys, transmitter},
      handshakes_{handshake_limits},
      verdicts_{verdict_limits},
      silent_links_{silent_link_limits} {
    crypto::fill_random(own_token_secret_.bytes);
    reconfigure(std::move(config), std::move(keys));
}

void Server::reconfigure(std::shared_ptr<const Config> config, std::shared_ptr<const Keys> keys) {
    gate_.reconfigure(*config, *keys);
    new_sessions_ = throttle_for(config->server.connect_limit);
    state_.tokens.emplace(config->server.tokens.value_or(TokenConfig{.renewal = totp_token_renewal}),
                          config->tls.renegotiate_after, keys->token_secret ? *keys->token_secret : own_token_secret_);
    keys->tls->take_over_from(*state_.keys->tls);
    state_.config = std::move(config);
    state_.keys = std::move(keys);
}

template <typename Action>
void Server::with_client(ClientId id, Instant now, Action action) {
    const auto found = clients_.find(id);
    if (found == clients_.end()) return;
    action(*found->second.client);
    settle(id, found->second, now);
}

void Server::settle(ClientId id, Entry& entry, Instant now) {
    if (entry.client->stage() == Milestone::authenticated) seat(id, entry, now);
    entry.client->advance(now);
    if (entry.client->stage() == Milestone::closed) return forget(id);
    refile(id, entry);
}

void Server::refile(ClientId id, Entry& entry) {
    const RemoteClient& client = *entry.client;
    const Path& path = client.session().path();
    const SessionKey key{path.link, path.remote, client.session().remote_id().value_or(SessionId{})};
    if (key != entry.key) {
        if (entry.key) by_session_.erase(*entry.key);
        entry.key = by_session_.emplace(key, id).second ? std::optional{key} : std::nullopt;
    }
    const PeerHandle peer = client.peer() != nullptr ? client.peer()->handle() : 0;
    if (peer != entry.peer) {
        by_peer_.erase(std::exchange(entry.peer, peer));
        if (peer != 0) by_peer_.emplace(peer, id);
    }
    if (client.stage() == Milestone::authenticating && client.is_introduced() && handshakes_.contains(id)) {
        const IpAddress sender = sender_of(path.remote.address);
        if (verdicts_.has_room(sender)) {
            handshakes_.remove(id);
            verdicts_.add(id, sender, client.info().since);
        }
    }
    if (entry.seat && client.stage() >= Milestone::closing) seats_.erase(*std::exchange(entry.seat, std::nullopt));
    const bool waits = client.stage() == Milestone::authenticated;
    const Instant deadline = std::min(client.next_timeout(), waits ? entry.probe_at : never);
    if (deadline != entry.deadline) {
        deadlines_.erase({std::exchange(entry.deadline, deadline), id});
        deadlines_.emplace(deadline, id);
    }
}

void Server::forget(ClientId id) {
    const auto node = clients_.extract(id);
    const Entry& entry = node.mapped();
    if (entry.key) by_session_.erase(*entry.key);
    if (entry.seat) seats_.erase(*entry.seat);
    by_peer_.erase(entry.peer);
    deadlines_.erase({entry.deadline, id});
    handshakes_.remove(id);
    verdicts_.remove(id);

    const Path& path = entry.client->session().path();
    if (path.transport == Transport::tcp) state_.link_events.push(peering::LinkUnused{path.link});
}

void Server::seat(ClientId id, Entry& entry, Instant now) {
    const ClientInfo& newcomer = entry.client->info();
    if (is_occupied()) return entry.client->refuse_for_now(session_is_taken, "it is in use", now);
    const std::string seat = seat_for(state_, newcomer);
    if (const auto holder = seats_.find(seat); holder != seats_.end()) displace(holder->second, newcomer, now);
    // One socket has one tunnel, so whoever else was there has gone.
    for (const ClientId other : sessions_on(newcomer.path.link, newcomer.path.remote)) {
        if (other != id && clients_.at(other).seat) displace(other, newcomer, now);
    }
    const std::optional<std::string> claimed_name = settle_claim(entry, now);
    if (!claimed_name) return;
    if (seats_.size() >= state_.config->server.max_clients) {
        return entry.client->refuse_for_now("the server is full; raise max-clients", "it is full", now);
    }
    seats_.emplace(seat, id);
    entry.seat = seat;
    entry.seated_at = now;
    handshakes_.remove(id);
    verdicts_.remove(id);
    entry.client->admit(*claimed_name, now);
}

void Server::displace(ClientId former, const ClientInfo& successor, Instant now) {
    with_client(former, now, [&](RemoteClient& client) {
        const ClientInfo& info = client.info();
        const std::string_view instance = info.peer_info.get(instance_variable);
        const bool same_device = info.path.same_peer(successor.path) ||
                                 (!instance.empty() && instance == successor.peer_info.get(instance_variable));
        if (same_device || state_.point_to_point()) return client.close("it has connected anew", {}, now);
        constexpr std::string_view advice =
            "if two devices share one certificate, give each its own or set duplicate-cn";
        client.close(fmt::format("the same name has connected from {}; {}", successor.path.remote, advice),
                     fmt::format("INFO,another connection under this name has taken its place; {}", advice), now);
    });
}

/// A fixed address may lie in the pool, and be lent out.
void Server::recall_fixed_addresses(ClientId id, const ClientSettings& settings, Instant now) {
    const auto claimant = clients_.find(id);
    if (claimant == clients_.end() || !claimant->second.seat || settings.disabled) return;
    for (const auto& fixed : {settings.ipv4, settings.ipv6}) {
        const auto holder = fixed ? state_.holder_of(fixed->local.address) : std::nullopt;
        if (!holder || holder == id) continue;
        with_client(*holder, now, [&](RemoteClient& client) {
            client.yield_address(fixed->local.address, claimant->second.client->info(), now);
        });
    }
}

ClientId Server::add_client(Gate::Pass pass, Instant now) {
    const ClientId id = next_id_++;
    dialled_in_use_ = true;
    handshakes_.add(id, sender_of(pass.setup.path.remote.address), now);
    clients_.emplace(id, Entry{std::make_unique<RemoteClient>(state_, id, std::move(pass), now)});
    return id;
}

std::vector<ClientId> Server::sessions_on(LinkId link, const std::optional<Endpoint>& remote) const {
    std::vector<ClientId> ids;
    for (auto it = by_session_.lower_bound({link, remote.value_or(Endpoint{}), {}}); it != by_session_.end(); ++it) {
        if (it->first.link != link || (remote && it->first.remote != *remote)) break;
        ids.push_back(it->second);
    }
    return ids;
}

bool Server::is_occupied() const {
    return state_.config->tls.single_session && state_.point_to_point() && !seats_.empty();
}

std::vector<ClientId> Server::all_clients() const {
    std::vector<ClientId> ids;
    ids.reserve(clients_.size());
    for (const auto& [id, entry] : clients_) ids.push_back(id);
    return ids;
}

void Server::handle_accepted(const Path& path, Instant now) {
    const IpAddress sender = sender_of(path.remote.address);
    if (const auto evicted = silent_links_.make_room(sender, now).evict) close_silent_link(*evicted);
    silent_links_.add(path.link, sender, now);
}

void Server::close_silent_link(LinkId link) {
    silent_links_.remove(link);
    state_.link_events.push(peering::LinkUnused{link});
}

void Server::handle_dialled(const Path& path, std::size_t /*entry*/, Instant now) {
    if (const std::optional<Path> former = std::exchange(dialled_, path)) {
        handle_link_down(former->link, now);
        if (former->link != path.link) state_.link_events.push(peering::LinkUnused{former->link});
    }
    dialled_has_worked_ = false;
    dialled_in_use_ = path.transport == Transport::tcp;
    auto setup = gate_.invitation(path, unix_time_at(now, state_.unix_time_at_boot));
    if (!setup) return path.transport == Transport::tcp ? handle_accepted(path, now) : void();
    with_client(add_client({std::move(*setup)}, now), now, [](RemoteClient& client) { client.invite(); });
}

void Server::handle_link_down(LinkId link, Instant now) {
    silent_links_.remove(link);
    for (const ClientId id : sessions_on(link, std::nullopt)) {
        clients_.at(id).client->close("the connection closed", {}, now);
        forget(id);
    }
}

void Server::handle_packet(const Path& path, Bytes packet, Instant now) {
    if (const auto head = ControlHead::peek(packet)) {
        auto known = by_session_.find({path.link, path.remote, head->sender});
        if (known == by_session_.end() && dialled_) known = by_session_.find({path.link, path.remote, SessionId{}});
        if (known != by_session_.end()) {
            bool taken = false;
            const bool invited = known->first.session != head->sender;
            with_client(known->second, now, [&](RemoteClient& client) { taken = client.handle_packet(packet, now); });
            if (taken || !invited) return;
        }
    }
    meet_stranger(path, packet, now);
}

void Server::meet_stranger(const Path& path, Bytes packet, Instant now) {
    const bool on_tcp = path.transport == Transport::tcp;
    const bool from_remote = dialled_ && dialled_->remote.address == path.remote.address;
    if (stopping_ || (state_.config->dials() && !from_remote && !state_.config->link.may_float)) return;
    auto pass = gate_.handle_packet(path, packet, now, unix_time_at(now, state_.unix_time_at_boot));
    // A TCP connection carries one session, which its first packet must open.
    if (on_tcp && !silent_links_.contains(path.link)) return;
    if (pass && is_occupied()) {
        log::limited(log::Level::warning, "{}: turned away: {}", path.remote, session_is_taken);
        pass.reset();
    }
    if (!pass) return on_tcp ? close_silent_link(path.link) : void();

    const auto room = handshakes_.make_room(sender_of(path.remote.address), now);
    if (!room.admitted || (new_sessions_ && !new_sessions_->allows(now))) {
        return log::limited(
            log::Level::warning, "{}: must wait: {}", path.remote,
            room.admitted ? "clients connect faster than connect-freq allows" : "too many handshakes are under way");
    }
    if (room.evict) {
        clients_.at(*room.evict).client->close("its handshake had to make room for another", {}, now);
        forget(*room.evict);
    }
    silent_links_.remove(path.link);
    with_client(add_client(std::move(*pass), now), now,
                [&](RemoteClient& client) { client.handle_packet(packet, now); });
}

void Server::handle_notice(const Notice& notice, Instant now) {
    const auto found = by_peer_.find(notice.peer);
    if (found == by_peer_.end()) return;
    with_client(found->second, now, [&](RemoteClient& client) { client.handle_notice(notice, now); });
}

void Server::handle_timeout(Instant now) {
    std::vector<ClientId> due;
    for (auto it = deadlines_.begin(); it != deadlines_.end() && it->first <= now; ++it) due.push_back(it->second);
    for (const ClientId id : due) with_client(id, now, [](RemoteClient&) {});
    while (const auto oldest = silent_links_.oldest()) {
        if (now < oldest->second + silent_link_life) break;
        close_silent_link(oldest->first);
    }
}

void Server::handle_signed(ClientId id, Instant now) {
    with_client(id, now, [](RemoteClient&) {});
}

Instant Server::next_timeout() const {
    const auto oldest = silent_links_.oldest();
    return std::min(deadlines_.empty() ? never : deadlines_.begin()->first,
                    oldest ? oldest->second + silent_link_life : never);
}

void Server::answer_key(ClientId id, const std::optional<Refusal>& refusal, Instant now) {
    with_client(id, now, [&](RemoteClient& client) { client.answer_key(refusal, now); });
}

void Server::answer_pending(ClientId id, const PendingLogin& pending, Instant now) {
    with_client(id, now, [&](RemoteClient& client) { client.answer_pending(pending, now); });
}

void Server::answer_identity(ClientId id, const std::optional<Refusal>& refusal, Instant now) {
    with_client(id, now, [&](RemoteClient& client) { client.answer_identity(refusal, now); });
}

void Server::note_login_directives(ClientId id, Instant now) {
    with_client(id, now, [](RemoteClient& client) { client.note_login_directives(); });
}

void Server::answer_settings(ClientId id, ClientSettings settings, Instant now) {
    recall_fixed_addresses(id, settings, now);
    with_client(id, now, [&](RemoteClient& client) { client.answer_settings(std::move(settings), now); });
}

void Server::answer_connect(ClientId id, ClientSettings settings, Instant now) {
    recall_fixed_addresses(id, settings, now);
    with_client(id, now, [&](RemoteClient& client) { client.answer_connect(std::move(settings), now); });
}

void Server::answer_routes(ClientId id, const std::vector<Network>& approved, Instant now) {
    with_client(id, now, [&](RemoteClient& client) { client.answer_routes(approved, now); });
}

void Server::refuse(ClientId id, const Refusal& refusal, Instant now) {
    with_client(id, now, [&](RemoteClient& client) { client.refuse(refusal, now); });
}

void Server::update_settings(const std::map<ClientId, ClientSettings>& all, Instant now) {
    // First, so that a route can pass from one client to another.
    for (const auto& each : all) {
        with_client(each.first, now, [&](RemoteClient& client) { client.withdraw_routes(each.second); });
    }
    for (const auto& each : all) {
        with_client(each.first, now, [&](RemoteClient& client) { client.update_settings(each.second, now); });
    }
}

void Server::follow_wall_clock(UnixTime unix_time_at_boot) {
    // A second either way may be rounding, and the time in our packets should not waver.
    if (std::abs(unix_time_at_boot - state_.unix_time_at_boot) > 1) state_.unix_time_at_boot = unix_time_at_boot;
}

void Server::drop_revoked(Instant now) {
    for (const ClientId id : all_clients())
        with_client(id, now, [&](RemoteClient& client) { client.review_trust(now); });
}

void Server::kick(ClientId id, Instant now, bool halt) {
    const std::string order = halt ? "HALT,kicked" : restart_order("kicked");
    with_client(id, now, [&](RemoteClient& client) { client.dismiss("it was kicked", order, now); });
}

void Server::disconnect(Instant now) {
    stopping_ = true;
    // Without [P], a client asks its user for the password again.
    const std::string restart = state_.config->link.exit_notify >= 2 ? "RESTART,[PN]" : restart_order("");
    for (const ClientId id : all_clients()) {
        with_client(id, now, [&](RemoteClient& client) { client.dismiss("the server is stopping", restart, now); });
    }
}

std::optional<server::Event> Server::poll_client_event() {
    std::optional<server::Event> event = state_.events.pop();
    if (!event || !state_.point_to_point()) return event;
    if (const auto* joined = std::get_if<server::Joined>(&*event)) {
        const ClientInfo& peer = *joined->client;
        dialled_has_worked_ = true;
        state_.link_events.push(
            peering::Connected{state_.config, peer.path, peer.cipher, {joined->client, &peer.identity}});
    } else if (const auto* left = std::get_if<server::Left>(&*event)) {
        using Cause = peering::Ended::Cause;
        state_.link_events.push(peering::Ended{.cause = left->ends_tunnel ? Cause::idle : Cause::restart,
                                               .reason = left->reason,
                                               .still_trying = dialled_.has_value()});
    }
    return event;
}

std::optional<peering::Event> Server::poll_event() {
    if (dialled_ && dialled_in_use_ && clients_.empty() && !silent_links_.contains(dialled_->link)) {
        const Path path = *std::exchange(dialled_, std::nullopt);
        state_.link_events.push(peering::LinkUnused{path.link});
        state_.link_events.push(
            peering::Ended{dialled_has_worked_ ? peering::Ended::Cause::restart : peering::Ended::Cause::no_answer,
                           fmt::format("{} has no session with us", path.remote)});
    }
    return state_.link_events.pop();
}

const Peer* Server::peer() const {
    return state_.point_to_point() && !by_peer_.empty() ? clients_.at(by_peer_.begin()->second).client->peer()
                                                        : nullptr;
}

std::vector<ClientReport> Server::newcomers() const {
    std::vector<ClientReport> all;
    for (const auto& [id, entry] : clients_) {
        const RemoteClient& client = *entry.client;
        if (!client.is_introduced() || client.stage() >= Milestone::running) continue;
        const ClientInfo& info = client.info();
        const std::string name = info.claimed_name.empty() ? client.authenticated_name() : info.claimed_name;
        all.push_back({.id = id, .name = name, .remote = info.path.remote});
    }
    return all;
}

bool Server::has_client(ClientId id) const {
    const auto found = clients_.find(id);
    return found != clients_.end() && found->second.client->stage() < Milestone::closing;
}

void Server::for_each_client(const std::function<void(const ClientInfo&, const Peer&)>& visit) const {
    for (const auto& [id, entry] : clients_) {
        if (const Peer* peer = entry.client->peer()) visit(entry.client->info(), *peer);
    }
}

}  // namespace vpn
