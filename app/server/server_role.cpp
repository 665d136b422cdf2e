#include "app/server/server_role.hpp"

#include "app/ops/operations.hpp"
#include "app/server/hooks.hpp"
#include "app/server/needs_restart.hpp"
#include "app/server/pool_file.hpp"
#include "app/tunnel/certificate_watch.hpp"
#include "app/tunnel/data_plane.hpp"
#include "app/tunnel/device/network_monitor.hpp"
#include "app/tunnel/dial/dialer.hpp"
#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/overloaded.hpp"
#include "core/base/text.hpp"
#include "platform/clock.hpp"

namespace vpn::app {
namespace {

/// How long a stopping server waits for its clients to acknowledge that they must reconnect.
constexpr Duration parting_time = 1s;
/// A client is forgotten 5 s after it leaves at the latest, and its memory can then be given back.
constexpr Duration shedding_delay = 6s;

ClientReport report_on_client(const ClientInfo& client, const Peer& peer, const Switchboard& switchboard) {
    const PeerStats stats = peer.stats();
    ClientReport report{.id = client.id,
                        .peer_id = client.peer_id,
                        .name = client.name,
                        .username = client.user,
                        .remote = client.path.remote,
                        .transport = client.path.transport,
                        .cipher = client.cipher,
                        .traffic = stats.traffic,
                        .connected_since = platform::to_unix_time(client.since),
                        .last_heard = platform::to_unix_time(std::max(client.since, stats.last_received))};
    if (client.ipv4) report.ipv4 = client.ipv4->local.address;
    if (client.ipv6) report.ipv6 = client.ipv6->local.address;
    for (const Network& route : switchboard.routes_of(peer)) {
        if (!client.is_own_address(route)) report.routes.push_back(route.to_string());
    }
    for (const MacAddress& mac : switchboard.stations_of(peer)) {
        report.stations.push_back(hex_with_colons(mac));
    }
    return report;
}

class ServerRole final : public TunnelRole {
public:
    explicit ServerRole(TunnelContext& context)
        : context_{context},
          config_{std::make_shared<const Config>(context.config)},
          keys_{std::make_shared<const Keys>(context.keys)},
          plane_{context, engine_handlers()},
          server_{config_, keys_, plane_.switchboard(), plane_.engine().transmitter(), platform::to_unix_time({})},
          hooks_{context.host, server_, plane_.device(), config_, [this] { settle(); }},
          pool_file_{context, server_.addressing()},
          network_{context.io, plane_.device(), [this] { handle_network_change(); }},
          timer_{context.io, [this] { handle_timeout(); }},
          shedding_{context.io, [this] { plane_.engine().shed_memory(); }} {}

    void start() override {
        plane_.listen();
        watch_certificates();
        plane_.device().apply(*config_, {}, [this] {
            if (config_->dials()) return start_dialling();
            plane_.announce();
            if (!point_to_point()) return context_.process.connected();
            context_.operations.ready();
            context_.operations.set_state(TunnelState::waiting, "no peer has connected yet");
        });
    }

    void reconnect() override {
        std::vector<ClientId> clients;
        server_.for_each_client([&](const ClientInfo& client, const Peer&) { clients.push_back(client.id); });
        for (const ClientId id : clients) kick(id, false);
    }

    void stop(std::string_view cause, std::function<void()> stopped) override {
        stopping_ = {std::string{cause}, std::move(stopped), platform::now() + parting_time};
        if (dialer_) dialer_->cancel();
        server_.shut_down(platform::now());
        settle();
    }

    [[nodiscard]] TunnelReport report(bool with_clients) const override {
        TunnelReport report = plane_.report(*keys_);
        report.kind = point_to_point() ? TunnelKind::point_to_point : TunnelKind::server;
        report.client_count = point_to_point() ? 0 : server_.client_count();
        if (!config_->listeners.empty()) report.transport = config_->listeners.front().transport;
        if (!with_clients && !point_to_point()) return report;
        server_.for_each_client([&](const ClientInfo& client, const Peer& peer) {
            if (!point_to_point())
                return report.clients.push_back(report_on_client(client, peer, plane_.switchboard()));
            report.peer = client.path.remote;
            report.transport = client.path.transport;
            report.cipher = client.cipher;
        });
        return report;
    }

    void reload() override {
        if (config_->dials()) return context_.process.restart();
        context_.process.reread([this](TunnelSetup setup) { adopt(std::move(setup)); });
    }

    void apply_revocations(std::string_view path) override {
        if (certificates_) certificates_->look_now(path);
    }

    void kick(std::uint64_t client_id, bool halt) override {
        server_.kick(client_id, platform::now(), halt);
        settle();
    }

private:
    struct Stopping {
        std::string cause;
        std::function<void()> stopped;
        Instant deadline;
    };

    [[nodiscard]] bool point_to_point() const { return config_->role == Role::p2p_server; }

    /// All that may throw comes before the first change.
    void adopt(TunnelSetup setup) {
        if (const auto setting = needs_restart(*config_, setup.config)) {
            throw Error{fmt::format("{} cannot change while the server runs", *setting),
                        "undo that change, or restart the server", ExitCode::bad_config};
        }
        const std::map<ClientId, ClientSettings> settings = hooks_.reread_settings(setup.config);
        plane_.device().change_in_place(setup.config);

        config_ = std::make_shared<const Config>(std::move(setup.config));
        keys_ = std::make_shared<const Keys>(std::move(setup.keys));
        plane_.reconfigure(*config_);
        server_.reconfigure(config_, keys_);
        hooks_.reconfigure(config_);
        watch_certificates();
        server_.drop_revoked(platform::now());
        server_.update_settings(settings, platform::now());
        log::info("the configuration is reloaded");
        settle();
    }

    /// Wraps one of the server's handle_ methods: adds the time, and then acts on what comes of it.
    template <typename... Args>
    auto forward_to(void (Server::*handle)(Args...)) {
        return [this, handle](const auto&... args) {
            server_.follow_wall_clock(platform::to_unix_time({}));
            (server_.*handle)(args..., platform::now());
            settle();
        };
    }

    EngineHandlers engine_handlers() {
        return {.control_packet = forward_to(&Server::handle_packet),
                .notice = forward_to(&Server::handle_notice),
                .link_up = forward_to(&Server::handle_accepted),
                .link_down = [down = forward_to(&Server::handle_link_down)](LinkId link, const std::string&) {
                    down(link);
                }};
    }

    void handle_timeout() { forward_to (&Server::handle_timeout)(); }

    void settle() {
        while (const auto event = server_.poll_event()) {
            std::visit(Overloaded{
                           [&](const server::Joined& news) { handle_joined(news); },
                           [&](const server::Left& news) { handle_left(news); },
                           [&](const server::CloseLink& request) { plane_.engine().close_link(request.link); },
                           [&](const server::DialAgain&) { dial_again(); },
                           [&](const auto& question) { hooks_.handle(question); },
                       },
                       *event);
        }
        timer_.set(server_.next_timeout());
        if (stopping_ && stopping_->stopped) finish_stopping();
    }

    void handle_joined(const server::Joined& news) {
        hooks_.handle(news);
        pool_file_.note_change();
        if (!point_to_point()) return;
        if (dialer_) dialer_->succeeded(news.client->path);
        plane_.announce(news.client->cipher);
        context_.process.connected();
    }

    void handle_left(const server::Left& news) {
        hooks_.handle(news);
        if (shedding_.deadline() == never) shedding_.set_after(shedding_delay);
        if (!point_to_point() || stopping_) return;
        if (news.ends_tunnel) return context_.process.finish("inactive");
        context_.operations.set_state(TunnelState::reconnecting, news.reason);
    }

    void start_dialling() {
        const auto dialled = [this](const Path& path, std::size_t) {
            dialled_link_ = path.link;
            forward_to (&Server::handle_dialled)(path);
        };
        const auto progress = [this](TunnelState state, std::string_view reason) {
            context_.operations.set_state(state, reason);
        };
        dialer_.emplace(context_, plane_.engine(), Dialer::Handlers{.dialled = dialled, .progress = progress});
        context_.operations.ready();
        dialer_->dial();
    }

    void dial_again() {
        dialer_.value().close(dialled_link_);
        dialer_->redial(Failover::Advance::next_address, "the peer is not there");
    }

    void handle_network_change() {
        if (dialer_ && !stopping_) dialer_->hurry();
    }

    void watch_certificates() {
        certificates_.emplace(context_, config_->tls, keys_->tls, [this] {
            server_.drop_revoked(platform::now());
            settle();
        });
    }

    void finish_stopping() {
        if (server_.session_count() > 0 && platform::now() < stopping_->deadline) {
            return timer_.set(std::min(timer_.deadline(), stopping_->deadline));
        }
        if (!hooks_.idle()) return;  // client-disconnect scripts, each within its time limit
        pool_file_.save();
        plane_.device().close(stopping_->cause);
        std::exchange(stopping_->stopped, nullptr)();
    }

    TunnelContext& context_;
    std::shared_ptr<const Config> config_;
    std::shared_ptr<const Keys> keys_;
    DataPlane plane_;
    Server server_;
    ServerHooks hooks_;
    PoolFile pool_file_;
    NetworkMonitor network_;
    Timer timer_;
    Timer shedding_;
    std::optional<CertificateWatch> certificates_;
    std::optional<Dialer> dialer_;
    LinkId dialled_link_ = 0;
    std::optional<Stopping> stopping_;
};

}  // namespace

std::unique_ptr<TunnelRole> make_server_role(TunnelContext& context) {
    return std::make_unique<ServerRole>(context);
}

}  // namespace vpn::app
