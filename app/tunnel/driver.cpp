#include "app/tunnel/driver.hpp"

#include <net/if.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/signal_set.hpp>
#include <csignal>

#include "app/engine/loop.hpp"
#include "app/names/name_service.hpp"
#include "app/ops/logging.hpp"
#include "app/ops/operations.hpp"
#include "app/ops/startup.hpp"
#include "app/tunnel/card.hpp"
#include "app/tunnel/data_plane.hpp"
#include "app/tunnel/resolver.hpp"
#include "app/tunnel/terminal.hpp"
#include "core/base/events.hpp"
#include "core/doctor/subject.hpp"
#include "core/server/server.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"
#include "platform/helper/host.hpp"
#include "platform/net/network_watcher.hpp"
#include "platform/process/wiping.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app {
namespace {

const std::map<int, Signal> driven_signals{{SIGHUP, Signal::hup},
                                           {SIGINT, Signal::interrupt},
                                           {SIGTERM, Signal::term},
                                           {SIGUSR1, Signal::usr1},
                                           {SIGUSR2, Signal::usr2}};

class LocalMachine final : public Machine {
public:
    LocalMachine(platform::Host& host, const Terminal& terminal, std::optional<Operations>& operations,
                 const Config& config)
        : host_{host},
          terminal_{terminal},
          operations_{operations},
          has_front_end_{config.management && config.management->query_passwords} {
        pid = ::getpid();
        if (utsname system{}; ::uname(&system) == 0) host_name = system.nodename;
        started = platform::unix_now();
        if (config.management) front_end = {config.management->query_remote, config.management->query_proxy};
    }

    std::optional<File> read(const std::string& path, const std::optional<FileStamp>& unless) override {
        const platform::Fd file = host_.open(request::OpenFile{path});
        if (!file) return std::nullopt;
        const FileStamp stamp = platform::stamp_of(file.get());
        return File{stamp, stamp == unless ? "" : platform::read_all(file.get(), path)};
    }
    std::string read_unprivileged(const std::string& path) override { return platform::read_file(path); }
    std::vector<std::string> list(const std::string& folder) override {
        return host_.call(request::ListFolder{folder});
    }

    std::optional<IpAddress> default_gateway(Family family) override {
        return host_.call(request::DefaultGateway{family});
    }
    std::optional<IpAddress> source_for(const Endpoint& remote) override {
        // Only a socket from the helper has the mark that takes it around the tunnel.
        const platform::Fd socket = host_.open(request::OpenSockets{{.local = {{remote.address.family}}}});
        if (!platform::connect_udp(socket.get(), remote)) return std::nullopt;
        return platform::local_endpoint(socket.get()).address;
    }
    std::uint32_t interface_index(const std::string& name) override { return ::if_nametoindex(name.c_str()); }

    [[nodiscard]] Asker asker() const override {
        return has_front_end_ ? Asker::front_end : terminal_.is_present() ? Asker::terminal : Asker::nobody;
    }
    [[nodiscard]] bool is_attended() const override {
        return has_front_end_ ? operations_.value().management()->is_attended() : terminal_.is_present();
    }
    [[nodiscard]] UnixTime unix_time(Instant instant) const override { return platform::to_unix_time(instant); }
    [[nodiscard]] std::string local_time(UnixTime time) const override { return platform::local_time(time); }

private:
    platform::Host& host_;
    const Terminal& terminal_;
    std::optional<Operations>& operations_;
    bool has_front_end_;
};

class Driver final : public ControlledProcess {
public:
    Driver(const Surroundings& surroundings, const Config& config)
        : surroundings_{surroundings},
          machine_{host_, terminal_, operations_, config},
          name_{public_tunnel_name(config)} {}

    void run(const Config& config, Memory memory) {
        for (const auto& [number, meaning] : driven_signals) signals_.add(number);
        wait_for_signal();
        start(std::make_shared<const Config>(config), std::move(memory));
        platform::repeat_wiping_stack([this] {
            try {
                io_.run_one();
                io_.poll();
            } catch (const std::exception& fault) {
                if (!tunnel_) throw;
                feed(input::Fault{error_of(fault)});
            }
            return !io_.stopped();
        });
        // A second Ctrl-C must not end the process before the helper has restored the host.
        signals_.clear();
        for (const auto& [number, meaning] : driven_signals) std::signal(number, SIG_IGN);
        if (fault_) throw Error{*fault_};
    }

    [[nodiscard]] TunnelReport report(bool with_clients) const override {
        TunnelReport report = tunnel_.value().report(with_clients, platform::now());
        plane_.value().complete(report);
        report.name = name_;
        report.pid = machine_.pid;
        return report;
    }
    [[nodiscard]] std::string examine() const override {
        doctor::Subject subject = tunnel_.value().examine(report(true), unix_now());
        if (host_.keeps_device_apart()) subject.device.clear();
        return subject.serialize();
    }
    void check_path() override {
        if (!is_restarting_) feed(input::CheckPath{});
    }
    void reload() override {
        const Config* before = &tunnel_.value().config();
        order(input::ReloadOrder{});
        const Config& config = tunnel_->config();
        if (&config == before) return;  // a restart follows
        set_logging(config.log);
        operations_->echo(config.echoes);
    }
    void apply_revocations(std::string_view path) override { order(input::CheckRevocations{std::string{path}}); }
    std::vector<ClientReport> newcomers() override {
        const Server* server = tunnel_.value().server();
        return server != nullptr ? server->newcomers() : std::vector<ClientReport>{};
    }
    bool kick(std::uint64_t client_id, bool halt) override {
        const Server* server = tunnel_.value().server();
        const bool is_there = server != nullptr && server->has_client(client_id);
        feed(input::Kick{client_id, halt});
        return is_there;
    }
    void signal(Signal signal) override { feed_later(signal); }
    [[nodiscard]] Tuning tuning() const override {
        return {log_.verbosity, log_.mute,
                machine_.front_end.retry.value_or(tunnel_.value().config().credentials.retry)};
    }
    void tune(const Tuning& wanted) override {
        if (wanted.retry != tuning().retry) machine_.front_end.retry = wanted.retry;
        log_.verbosity = wanted.verbosity;
        log_.mute = wanted.mute;
        adjust_logging(log_);
    }
    void forget_passwords() override {
        is_restarting_ ? feed_later(input::ForgetPasswords{}) : feed(input::ForgetPasswords{});
    }
    [[nodiscard]] std::span<const ConnectionConfig> remotes() const override {
        return tunnel_.value().config().connections;
    }
    void answer(const DialAnswer& answer) override { feed(answer); }
    [[nodiscard]] UnixTime unix_now() const override { return platform::unix_now(); }
    [[nodiscard]] std::string local_time(UnixTime time) const override { return platform::local_time(time); }

private:
    void start(const std::shared_ptr<const Config>& config, Memory memory) {
        names_.stop();
        tunnel_.reset();
        set_logging(config->log);
        plane_.emplace(io_, host_, config, [this](const Input& input) { feed(input); });
        tunnel_.emplace(config, std::move(memory), machine_, plane_->switchboard(), plane_->engine().transmitter(),
                        platform::now());
        if (!operations_) operations_.emplace(io_, host_, surroundings_.startup, *config, *this);
        operations_->begin(*config, [this] { feed_later(input::Start{}); });
        for (const Signal signal : std::exchange(early_signals_, {})) feed_later(signal);
    }

    void set_logging(const LogConfig& config) { adjust_logging(log_ = config); }

    /// An effect may feed its answer at once; what follows from that is carried out in its turn.
    void feed(const Input& input) {
        if (const auto* signal = std::get_if<Signal>(&input); signal != nullptr && is_restarting_) {
            return early_signals_.push_back(*signal);
        }
        Tunnel& tunnel = tunnel_.value();
        tunnel.handle(input, platform::now());
        if (!is_carrying_out_) carry_out_effects();
    }

    void carry_out_effects() {
        is_carrying_out_ = true;
        while (const std::optional<Effect> effect = tunnel_->poll()) {
            try {
                std::visit([this](const auto& each) { this->carry_out(each); }, *effect);
            } catch (const std::exception& fault) {
                feed(input::Fault{error_of(fault)});
            }
        }
        is_carrying_out_ = false;
        timer_.set(tunnel_->next_timeout());
    }

    void feed_later(Input input) {
        asio::post(io_, [this, input = std::move(input)] { feed(input); });
    }

    /// The helper answers in the same turn, and so the Tunnel does, unless it has ended.
    void order(const Input& input) {
        outcome_ = Error{"the tunnel is restarting or stopping", "try again in a moment"};
        feed(input);
        if (outcome_) throw Error{*outcome_};
    }

    void wait_for_signal() {
        signals_.async_wait([this](std::error_code error, int number) {
            if (error) return;
            wait_for_signal();
            feed(driven_signals.at(number));
        });
    }

    Watch::Next collect_scripts() try {
        for (const auto& [id, result] : host_.finished_scripts()) feed(input::ScriptDone{id, result});
        return Watch::Next::wait;
    } catch (const Error& error) {
        feed(input::Fault{error, true});
        return Watch::Next::pause;
    }

    Watch::Next read_network_changes() {
        // The removal of a device that has just been closed is no news either.
        if (const int index = plane_.value().device_index(); index != 0) network_.ignore_device(index);
        const platform::NetworkWatcher::Changes changes = network_.read();
        if (changes.resumed) log::info("the machine has been asleep");
        if (changes.network || changes.resumed) feed(input::NetworkChanged{});
        return Watch::Next::wait;
    }

    void carry_out(const effect::ApplyHost& order) {
        input::HostDone done{order.ticket};
        try {
            for (const effect::HostChange& change : order.changes) {
                std::visit(
                    Overloaded{
                        [&](const effect::Bind& bind) { plane_->bind(bind); },
                        [&](const effect::AttachDevice& open) { done.device = plane_->open_device(open.settings); },
                        [&](const effect::DetachDevice& close) {
                            names_.stop();
                            plane_->close_device(close.hold);
                        },
                        [&](const effect::ServeNames& serve) { feed(names_.follow(serve)); },
                        [&](const request::OpenPlugins& open) { feed(input::PluginsOpened{host_.call(open)}); },
                        [&](const auto& request) { host_.call(request); },
                    },
                    change);
            }
        } catch (const std::exception& fault) {
            done.error = error_of(fault);
        }
        feed(done);
    }

    void carry_out(const request::RunScript& order) try { host_.call(order); } catch (const Error& error) {
        feed(input::ScriptDone{order.id, ScriptResult::fault(std::string{"could not run: "} + error.what())});
    }

    void carry_out(const effect::Reread& /*order*/) {
        bool has_new_policy = false;
        try {
            host_.call(request::ReloadPolicy{});
            has_new_policy = true;
            feed(input::Reloaded{surroundings_.read_config()});
        } catch (const std::exception& fault) {
            if (has_new_policy) host_.call(request::SwapPolicy{});
            feed(input::Reloaded{error_of(fault)});
        }
    }

    void carry_out(const effect::Listen& order) {
        plane_->listen(order, [this](std::size_t listener, const Endpoint& caller) {
            const bool admitted = tunnel_->admits(listener, caller);
            carry_out_effects();
            return admitted;
        });
    }

    void carry_out(const effect::StateChanged& news) {
        operations_->show_state(news.state, news.reason);
        const bool is_first = news.state == TunnelState::connected && !std::exchange(has_connected_, true);
        if (is_first && surroundings_.first_connected) surroundings_.first_connected();
    }

    void carry_out(const effect::Outcome& outcome) { outcome_ = outcome.error; }

    void carry_out(const effect::Restart& next) {
        is_restarting_ = true;
        asio::post(io_, [this, next] {
            is_restarting_ = false;
            start(next.config, next.memory);
        });
    }

    void carry_out(const effect::Exit& exit) {
        fault_ = exit.error;
        io_.stop();
    }

    void carry_out(const effect::AskTerminal& question) {
        terminal_.ask(question.prompt, question.echo, [this](crypto::SecretText line) {
            feed(input::Answer{{{}, std::move(line)}});
        });
    }

    void carry_out(const effect::AskFrontEnd& question) {
        operations_->ready();  // whoever is to answer may be waiting for us to start
        operations_->management()->ask_password(question.request,
                                                [this](std::string user, crypto::SecretText password) {
                                                    feed(input::Answer{{std::move(user), std::move(password)}});
                                                });
    }

    void carry_out(const effect::UseKey& order) {
        const auto done = [this, ticket = order.ticket](KeyReply reply) {
            feed(input::KeyUsed{ticket, std::move(reply)});
        };
        if (surroundings_.card != nullptr) {
            if (!card_) card_.emplace(io_, *surroundings_.card);
            return card_->ask(order, done);
        }
        operations_->ready();  // whoever is to answer may be waiting for us to start
        operations_->management()->ask_key_holder(tunnel_->config().tls.external_key.value(), order.signature, done);
    }

    void carry_out(const effect::StopAsking& /*order*/) {
        terminal_.cancel();
        if (Management* management = operations_->management()) management->cancel_question();
    }

    void carry_out(const effect::Rejected& news) {
        if (Management* management = operations_->management())
            management->password_rejected(news.realm, news.challenge, news.card);
    }

    void carry_out(const effect::ShowInfo& news) {
        if (Management* management = operations_->management()) management->show_info(news.text);
    }

    void carry_out(const effect::TellManagement& news) {
        Management* management = operations_->management();
        // A SIGHUP can bring management-client-auth, but no interface.
        if (management == nullptr) return feed(input::ScriptDone{news.ticket, ScriptResult::fault("has no socket")});
        management->tell_of_client(news.notice, [this, ticket = news.ticket](const ScriptResult& result) {
            feed(input::ScriptDone{ticket, result});
        });
    }

    void carry_out(const effect::Echo& news) { operations_->echo(news.lines); }
    void carry_out(const effect::AskWhereToDial& ask) { operations_->management()->ask_where_to_dial(ask.question); }
    void carry_out(const effect::Resolve& order) { resolver_.start(order); }
    void carry_out(const effect::OpenLink& order) { plane_->open_link(order); }
    void carry_out(const effect::CancelLink& /*order*/) { plane_->cancel_link(); }
    void carry_out(const effect::CloseLink& order) { plane_->close_link(order.link); }
    void carry_out(const effect::Announce& order) { plane_->announce(order.cipher); }
    void carry_out(const effect::ShedMemory& /*order*/) { plane_->engine().shed_memory(); }
    void carry_out(const effect::Ready& /*news*/) { operations_->ready(); }
    void carry_out(const effect::Proven& /*news*/) { surroundings_.startup.release_starter(); }
    void carry_out(const effect::LogStatus& /*order*/) { operations_->log_status(); }

    const Surroundings& surroundings_;
    platform::Host& host_ = surroundings_.host;
    asio::io_context io_{1};
    asio::signal_set signals_{io_};
    Terminal terminal_{io_, surroundings_.startup.terminal()};
    LocalMachine machine_;
    std::string name_;
    Resolver resolver_{io_, host_, [this](const input::Resolved& found) { feed(found); }};
    NameService names_{io_, host_,
                       [this](const IpAddress& asker) { return plane_.value().switchboard().owner_of(asker); },
                       [this](Bytes query, const IpAddress& asker) {
                           return tunnel_.value().server()->directory().consult(query, asker);
                       }};
    platform::NetworkWatcher network_;
    Watch network_watch_{io_, network_.fd(), [this] { return read_network_changes(); }};
    Watch doorbell_{io_, host_.doorbell(), [this] { return collect_scripts(); }};
    Timer timer_{io_, [this] { feed(input::Timeout{}); }};

    std::optional<CardLine> card_;
    std::optional<DataPlane> plane_;
    std::optional<Tunnel> tunnel_;
    std::optional<Operations> operations_;

    LogConfig log_;  ///< with what a front end has changed
    bool is_carrying_out_ = false;
    bool is_restarting_ = false;  ///< one Tunnel has ended, and the next is yet to be made
    std::vector<Signal> early_signals_;
    bool has_connected_ = false;
    std::optional<Error> outcome_;
    std::optional<Error> fault_;
};

}  // namespace

void drive_tunnel(const Surroundings& surroundings, const Config& config, Memory memory) {
    Driver{surroundings, config}.run(config, std::move(memory));
}

}  // namespace vpn::app
