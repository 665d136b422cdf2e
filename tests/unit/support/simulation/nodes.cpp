#include "tests/unit/support/simulation/nodes.hpp"

#include "core/base/overloaded.hpp"
#include "core/peering/options_string.hpp"

namespace vpn::test {
namespace {

Endpoint first_remote(const Config& config) {
    return {ip(config.connections.front().host), config.connections.front().port};
}

}  // namespace

ServerNode::ServerNode(Internet& internet, Profile its_profile, const Endpoint& at)
    : Node{internet, at, std::move(its_profile)},
      server{profile.config, profile.keys, switchboard, *this, simulated_boot_time} {
    if (profile.config->dials()) dial();
}

void ServerNode::dial() {
    server.handle_dialled(path_to(first_remote(*profile.config)), now());
}

ClientSettings ServerNode::settings_for(const ClientInfo& client) {
    const Config& config = *profile.config;
    return apply_client_settings(config, default_client_settings(config), client_files[client.name], "ccd", {});
}

void ServerNode::settle() {
    while (const auto event = server.poll_event()) {
        events.push_back(*event);
        if (intercept && intercept(*event)) continue;
        std::visit(
            Overloaded{
                [&](const server::CheckIdentity& q) { server.answer_identity(q.client->id, std::nullopt, now()); },
                [&](const server::FindSettings& q) {
                    server.answer_settings(q.client->id, settings_for(*q.client), now());
                },
                [&](const server::Connect& q) { server.answer_connect(q.client->id, settings_for(*q.client), now()); },
                [&](const server::ApproveRoutes& q) { server.answer_routes(q.client->id, q.routes, now()); },
                [&](const server::DialAgain&) { dial(); },
                [](const auto&) {},
            },
            *event);
    }
}

void ServerNode::handle_timeout() {
    server.handle_timeout(now());
    settle();
}

void ServerNode::handle_packet(const Path& path, Bytes packet) {
    server.handle_packet(path, packet, now());
    settle();
}

void ServerNode::handle_notice(const Notice& notice) {
    server.handle_notice(notice, now());
    settle();
}

ClientNode::ClientNode(Internet& internet, Profile its_profile, int host)
    : ClientNode{internet, std::move(its_profile), Endpoint{ip("198.51.0.0").plus(host), 1194}} {}

ClientNode::ClientNode(Internet& internet, Profile its_profile, const Endpoint& at)
    : Node{internet, at, std::move(its_profile)},
      connection{Connection::make({*profile.config, *profile.keys, switchboard, *this, simulated_boot_time}, now())} {
    if (profile.config->dials()) dial_at_ = now();
}

void ClientNode::dial() {
    dial_at_ = never;
    connection->handle_dialled(path_to(first_remote(*profile.config)), 0, now());
    settle();
}

void ClientNode::settle() {
    using Cause = connection::Ended::Cause;
    while (const auto event = connection->poll_event()) {
        events.push_back(*event);
        std::visit(Overloaded{
                       [&](const connection::Connected&) { connected_ = true; },
                       [&](const connection::Stalled&) { dial_at_ = now(); },
                       [&](const connection::Recovered&) { dial_at_ = never; },
                       [&](const connection::Ended& ended) {
                           connected_ = ended.still_connected;
                           const bool again = ended.cause == Cause::restart || ended.cause == Cause::no_answer;
                           if (again && !ended.still_trying) dial_at_ = now() + ended.backoff.value_or(1s);
                       },
                       [](const auto&) {},
                   },
                   *event);
    }
}

Instant ClientNode::next_timeout() const {
    return std::min(profile.config->dials() ? dial_at_ : never, connection->next_timeout());
}

void ClientNode::handle_timeout() {
    if (profile.config->dials() && now() >= dial_at_) dial();
    connection->handle_timeout(now());
    settle();
}

void ClientNode::handle_packet(const Path& path, Bytes packet) {
    connection->handle_packet(path, packet, now());
    settle();
}

void ClientNode::handle_notice(const Notice& notice) {
    connection->handle_notice(notice, now());
    settle();
}

ScriptedNode::ScriptedNode(Internet& internet, Profile its_profile, const Endpoint& at)
    : Node{internet, at, std::move(its_profile)}, network_{internet} {}

void ScriptedNode::start_session(const Endpoint& remote) {
    const Config& config = *profile.config;
    session.emplace(
        Session::Setup{.as_server = config.is_tls_server(),
                       .path = path_to(remote),
                       .local_id = random_session_id(),
                       .tls = profile.keys->tls,
                       .wrapping = Wrapping::configured(profile.keys->wrapping(config.link), config.data.digest)},
        config.tls, now());
}

bool ScriptedNode::shake_hands() {
    if (profile.config->dials() && !session) {
        start_session(first_remote(*profile.config));
        session->open();
    }
    const std::size_t before = count<session::TlsEstablished>();
    return network_.run_until([&] { return count<session::TlsEstablished>() > before; }, 5s);
}

void ScriptedNode::introduce(const Login& login) {
    const Config& config = *profile.config;
    session.value().send_key_message({.options = options_string(config, Transport::udp, {}, Framing::none),
                                      .login = login,
                                      .peer_info = config.is_tls_server() ? "" : PeerInfo::ours(config).serialize()});
    settle();
}

void ScriptedNode::say(std::string_view text) {
    session.value().send_text(text);
    settle();
}

void ScriptedNode::use_key(const Terms& terms) {
    PeerOptions options = peer_options_for(*profile.config, terms, 0);
    options.check_source = false;
    const auto peer = switchboard.add_peer(options, session.value().path());
    const int own = profile.config->is_tls_server() ? 1 : 0;
    peer->install_key(session->key_id(), session->data_keys(terms.key_exporter), own, 1 - own);
    peer->send_with(session->key_id());
    switchboard.set_default_peer(peer);
}

void ScriptedNode::settle() {
    while (auto event = session.value().poll_event()) events.push_back(std::move(*event));
    session->flush(*this, now());
}

void ScriptedNode::handle_timeout() {
    session.value().handle_timeout(now());
    settle();
}

void ScriptedNode::handle_packet(const Path& path, Bytes packet) {
    if (!session) start_session(path.remote);
    session->handle_packet(packet, now());
    settle();
}

std::string ScriptedNode::texts() const {
    std::string all;
    for (const session::Event& event : events) {
        if (const auto* message = std::get_if<session::Text>(&event)) all.append(message->text).append("\n");
    }
    return all;
}

bool exchange_packets(Internet& internet, ClientNode& client, Node& server) {
    const IpAddress gateway = server.profile.config->device.ipv4.value().local.address;
    const std::size_t at_client = client.delivered;
    const std::size_t at_server = server.delivered;
    client.send_inner(client.address(), gateway);
    if (!internet.run_until([&] { return server.delivered > at_server; }, 200ms)) return false;
    server.send_inner(gateway, client.address());
    return internet.run_until([&] { return client.delivered > at_client; }, 200ms);
}

}  // namespace vpn::test
