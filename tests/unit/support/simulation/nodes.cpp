#include "tests/unit/support/simulation/nodes.hpp"

#include "core/base/events.hpp"
#include "core/peering/options_string.hpp"

namespace vpn::test {
namespace {

Endpoint first_remote(const Config& config) {
    return {ip(config.connections.front().host), config.connections.front().port};
}

}  // namespace

TunnelNode::TunnelNode(Internet& internet, Profile its_profile, const Endpoint& at, Circumstances found)
    : Node{internet, at, std::move(its_profile)}, circumstances{std::move(found)} {
    host_name = circumstances.host_name;
    start(profile.config, {*profile.keys});
}

void TunnelNode::start(std::shared_ptr<const Config> config, Memory memory) {
    const Tunnel::Observer observer{[this](const peering::Event& event) { peering_events.events.push_back(event); },
                                    [this](const server::Event& event) {
                                        client_events.events.push_back(event);
                                        return intercept && intercept(event);
                                    }};
    has_socket_ = false;
    tunnel.reset();
    tunnel = std::make_unique<Tunnel>(std::move(config), std::move(memory), static_cast<Machine&>(*this), switchboard,
                                      *this, now(), observer);
    feed(input::Start{});
}

void TunnelNode::feed(const Input& input) {
    tunnel->handle(input, now());
    if (std::exchange(is_carrying_out_, true)) return;
    while (const std::optional<Effect> effect = tunnel->poll()) {
        effects.events.push_back(*effect);
        carry_out(*effect);
    }
    is_carrying_out_ = false;
}

void TunnelNode::carry_out(const Effect& effect) {
    std::visit(Overloaded{
                   [&](const effect::ApplyHost& order) {
                       input::HostDone done{order.ticket};
                       for (const effect::HostChange& each : order.changes) {
                           if (circumstances.refuses && circumstances.refuses(each)) {
                               return feed(input::HostDone{order.ticket, Error{"the host refuses", ""}});
                           }
                           change(each);
                           if (std::holds_alternative<effect::AttachDevice>(each)) done.device = "tun0";
                       }
                       feed(done);
                   },
                   [&](const request::RunScript& order) {
                       story.append(script_type(order.script.hook)).append(" ");
                       if (!circumstances.script) return feed(input::ScriptDone{order.id, {.success = true}});
                       const auto [time, result] = circumstances.script(order.script);
                       coming_.emplace(now() + time, input::ScriptDone{order.id, result});
                   },
                   [&](const effect::Resolve& order) {
                       const std::vector<IpAddress>& found =
                           (order.around ? circumstances.names_around : circumstances.names)[order.name];
                       coming_.emplace(now() + (order.around ? Duration{5ms} : circumstances.dns_delay),
                                       input::Resolved{order.ticket, found, found.empty() ? "no such name" : ""});
                   },
                   [&](const effect::OpenLink& order) {
                       has_socket_ = true;
                       if (order.to.transport == Transport::udp) feed(input::LinkUp{path_to(order.first_hop)});
                   },
                   [&](const effect::Reread&) {
                       try {
                           feed(input::Reloaded{flags_on_disk ? simulated_config(*flags_on_disk) : *profile.config});
                       } catch (const Error& error) {
                           feed(input::Reloaded{error});
                       }
                   },
                   [&](const effect::Listen&) { has_socket_ = true; },
                   [&](const effect::Restart& next) { start(next.config, next.memory); },
                   [](const auto&) {},
               },
               effect);
}

void TunnelNode::change(const effect::HostChange& change) {
    std::visit(Overloaded{
                   [&](const effect::AttachDevice&) {
                       story += "open ";
                       host.has_device = true;
                   },
                   [&](const effect::DetachDevice& close) {
                       story += "close ";
                       host = {.has_kill_switch = host.has_kill_switch, .holds_routes = close.hold};
                   },
                   [&](const request::SetRoutes& set) {
                       if (!story.ends_with("routes ")) story += "routes ";
                       host.routes = set.routes;
                       host.holds_routes = false;
                   },
                   [&](const request::CancelScript& cancel) {
                       const auto is_its_end = [&](const auto& entry) {
                           const auto* done = std::get_if<input::ScriptDone>(&entry.second);
                           return cancel.kill && done != nullptr && done->ticket == cancel.id;
                       };
                       if (std::erase_if(coming_, is_its_end) > 0) {
                           coming_.emplace(now(), input::ScriptDone{cancel.id, {false, "was killed"}});
                       }
                   },
                   [&](const request::OpenPlugins&) { feed(input::PluginsOpened{circumstances.plugin_hooks}); },
                   [&](const request::SetAddresses& set) { host.addresses = set.addresses; },
                   [&](const request::SpareServer& spare) {
                       if (spare.alone) host.spared_servers.clear();
                       host.spared_servers.insert(spare.server);
                   },
                   [&](const request::SetDns& set) { host.dns = set.settings; },
                   [&](const request::SetNat& set) { host.nat = set.networks; },
                   [&](const effect::ServeNames& serve) {
                       const bool binds = serve.is_offered && !circumstances.has_dns_server;
                       if (serve.address != host.name_server) host.name_server = binds ? serve.address : std::nullopt;
                       feed(input::NamesServed{host.name_server});
                   },
                   [&](const request::SetPartingScripts& set) { host.parting_scripts = set.scripts; },
                   [&](const request::EngageKillSwitch&) { host.has_kill_switch = true; },
                   [&](const request::LiftKillSwitch&) { host.has_kill_switch = false; },
                   [&](const request::WriteFile& file) { circumstances.files[file.path] = file.content; },
                   [](const auto&) {},
               },
               change);
}

std::string TunnelNode::reload(const std::string& flags) {
    flags_on_disk = flags;
    const std::size_t before = effects.count<effect::Outcome>();
    feed(input::ReloadOrder{});
    if (effects.count<effect::Outcome>() == before) return "no outcome";
    const std::optional<Error> error = effects.last<effect::Outcome>().error;
    return error ? error->what() : "";
}

void TunnelNode::handle_packet(const Path& path, Bytes packet) {
    if (has_socket_) feed(input::Packet{path, packet});
}

void TunnelNode::handle_port_closed() {
    if (has_socket_ && tunnel->config().dials()) feed(input::PortClosed{path_to({}).link});
}

void TunnelNode::handle_timeout() {
    if (coming_.empty() || coming_.begin()->first > now()) return feed(input::Timeout{});
    feed(coming_.extract(coming_.begin()).mapped());
}

Instant TunnelNode::next_timeout() const {
    return std::min(tunnel->next_timeout(), coming_.empty() ? never : coming_.begin()->first);
}

std::optional<ExitCode> TunnelNode::exit_code() const {
    if (effects.count<effect::Exit>() == 0) return std::nullopt;
    const std::optional<Error> error = effects.last<effect::Exit>().error;
    return error ? error->code() : ExitCode::success;
}

std::vector<Script> TunnelNode::runs_of(Hook hook) const {
    std::vector<Script> runs;
    for (const Effect& effect : effects.events) {
        const auto* run = std::get_if<request::RunScript>(&effect);
        if (run != nullptr && run->script.hook == hook) runs.push_back(run->script);
    }
    return runs;
}

std::optional<Machine::File> TunnelNode::read(const std::string& path, const std::optional<FileStamp>& unless) {
    const auto file = circumstances.files.find(path);
    if (file == circumstances.files.end()) return std::nullopt;
    const FileStamp stamp{std::hash<std::string>{}(file->second)};
    return File{stamp, stamp == unless ? "" : file->second};
}

std::optional<IpAddress> TunnelNode::default_gateway(Family family) {
    if (circumstances.gateway.is_unspecified()) throw Error{"the helper does not answer", ""};
    return family == Family::v4 ? std::optional<IpAddress>{circumstances.gateway} : std::nullopt;
}

ScriptedNode::ScriptedNode(Internet& internet, Profile its_profile, const Endpoint& at)
    : Node{internet, at, std::move(its_profile)}, network_{internet} {}

void ScriptedNode::start_session(const Endpoint& remote) {
    const Config& config = *profile.config;
    const WrapKeys& keys = profile.keys->wrapping(config.link);
    session.emplace(Session::Setup{.as_server = config.is_tls_server(),
                                   .path = path_to(remote),
                                   .local_id = random_session_id(),
                                   .tls = profile.keys->tls,
                                   .wrapping = Wrapping::configured(keys, config.data.digest),
                                   .wrapped_client_key = keys.wrapped_client_key},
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
