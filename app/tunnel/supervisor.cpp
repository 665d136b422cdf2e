#include "app/tunnel/supervisor.hpp"

#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/signal_set.hpp>
#include <csignal>
#include <map>

#include "app/client/client_role.hpp"
#include "app/engine/timer.hpp"
#include "app/engine/watch.hpp"
#include "app/ops/logging.hpp"
#include "app/ops/operations.hpp"
#include "app/ops/startup.hpp"
#include "app/server/server_role.hpp"
#include "app/tunnel/dial/address_book.hpp"
#include "app/tunnel/prompt/prompter.hpp"
#include "core/base/log.hpp"
#include "crypto/tls/context.hpp"
#include "platform/clock.hpp"
#include "platform/host/host.hpp"

namespace vpn::app {
namespace {

constexpr int passphrase_tries = 3;
const std::map<int, Signal> supervised_signals{{SIGHUP, Signal::hup},
                                               {SIGINT, Signal::interrupt},
                                               {SIGTERM, Signal::term},
                                               {SIGUSR1, Signal::usr1},
                                               {SIGUSR2, Signal::usr2}};

void log_remarks(const TunnelSetup& setup) {
    for (const std::string& note : setup.config.notes) log::info("{}", note);
    for (const std::string& warning : setup.config.warnings) log::warning("{}", warning);
    if (!setup.keys.tls) return;
    for (const std::string& warning : setup.keys.tls->warnings(platform::unix_now())) log::warning("{}", warning);
}

class Supervisor final : public TunnelProcess {
public:
    Supervisor(const Surroundings& surroundings, Config config)
        : surroundings_{surroundings},
          host_{surroundings.host},
          setup_{std::move(config), {}},
          operations_{io_, host_, surroundings.startup, setup_.config,
                      [this](Signal signal) { handle_signal(signal); }},
          prompter_{io_, surroundings.startup.terminal(), operations_},
          host_events_{io_, host_.event_fd(), [this] {
                           host_.dispatch_events();
                           return Watch::Next::wait;
                       }} {}

    void run(std::optional<Keys> keys);

    void connected() override;
    void finish(std::string_view cause) override;
    void reread(const std::function<void(TunnelSetup)>& apply) override;
    void restart() override;
    [[nodiscard]] bool is_restarting() const override { return next_setup_.has_value(); }

private:
    void wait_for_signal();
    void handle_signal(Signal signal);
    void handle_fault(const Error& error);
    void restart_or_carry_on();
    void restart_once_resolved();
    void unlock_keys(int tries_left);
    void start_role();
    void stop_role(std::string_view cause);
    void role_stopped();
    void inherit_kill_switch();
    void settle_kill_switch();

    const Surroundings& surroundings_;
    platform::Host& host_;
    asio::io_context io_{1};
    asio::signal_set signals_{io_};
    TunnelSetup setup_;
    Operations operations_;
    Prompter prompter_;
    AddressBook addresses_{io_};
    Watch host_events_;
    TunnelContext context_{io_, host_, operations_, *this, prompter_, addresses_, setup_.config, setup_.keys};
    std::unique_ptr<TunnelRole> role_;

    std::optional<crypto::SecretText> passphrase_;
    std::optional<TunnelSetup> next_setup_;  ///< to start once the role has stopped
    Instant restart_by_{};
    Timer restart_timer_{io_, [this] { restart_once_resolved(); }};
    std::weak_ptr<const crypto::TlsContext> tls_in_force_;  ///< after a server's reload, it is not that of `setup_`
    std::optional<Error> fault_;
    bool has_started_ = false;
    bool stopping_role_ = false;
    bool restart_again_ = false;
    bool ending_ = false;
    bool asked_to_end_ = false;
    bool has_connected_ = false;
    bool inherited_kill_switch_ = false;
};

void Supervisor::run(std::optional<Keys> keys) {
    for (const auto& [number, meaning] : supervised_signals) signals_.add(number);
    wait_for_signal();
    addresses_.remember(surroundings_.servers);
    inherit_kill_switch();
    if (keys) setup_.keys = std::move(*keys);
    operations_.hold([this, locked = !keys] { locked ? unlock_keys(passphrase_tries) : start_role(); });

    while (!io_.stopped()) {
        try {
            io_.run();
        } catch (const Error& error) {
            handle_fault(error);
        } catch (const std::exception& error) {
            handle_fault(Error{error.what(), ""});
        }
    }
    // A second Ctrl-C must not end the process before the helper has restored the host.
    signals_.clear();
    for (const auto& [number, meaning] : supervised_signals) std::signal(number, SIG_IGN);
    settle_kill_switch();
    if (fault_) throw Error{*fault_};
}

void Supervisor::wait_for_signal() {
    signals_.async_wait([this](std::error_code error, int number) {
        if (error) return;
        wait_for_signal();
        handle_signal(supervised_signals.at(number));
    });
}

void Supervisor::handle_signal(Signal signal) {
    using Restart = DialConfig::Restart;
    if (signal == Signal::usr1 && setup_.config.dial.on_usr1 != Restart::reconnect) {
        signal = setup_.config.dial.on_usr1 == Restart::reload ? Signal::hup : Signal::term;
    }
    if (signal == Signal::interrupt || signal == Signal::term) {
        log::info("{} received: stopping", signal == Signal::interrupt ? "SIGINT" : "SIGTERM");
        asked_to_end_ = true;
        return finish(signal == Signal::interrupt ? "sigint" : "sigterm");
    }
    if (signal == Signal::hup && is_restarting()) {
        restart_again_ = true;  // the files may have changed since they were read
        return;
    }
    if (!role_ || stopping_role_ || ending_) return;
    if (signal == Signal::usr2) return operations_.log_status();
    if (signal == Signal::hup) return restart_or_carry_on();
    log::info("SIGUSR1 received: reconnecting");
    role_->reconnect();
}

void Supervisor::handle_fault(const Error& error) {
    if (fault_) {
        log::detail("while stopping: {}", error.what());
    } else {
        fault_ = error;
    }
    ending_ = true;
    stopping_role_ ? role_stopped() : finish("error");
}

void Supervisor::restart_or_carry_on() {
    log::info("SIGHUP received: reading the configuration again");
    try {
        restart();
    } catch (const Error& error) {
        log::error("{}; carrying on with the old configuration", error.what());
    }
}

void Supervisor::connected() {
    operations_.set_state(TunnelState::connected);
    if (!std::exchange(has_connected_, true) && surroundings_.first_connected) surroundings_.first_connected();
}

void Supervisor::finish(std::string_view cause) {
    ending_ = true;
    asio::post(io_, [this, why = std::string{cause}] { stop_role(why); });
}

void Supervisor::reread(const std::function<void(TunnelSetup)>& apply) {
    if (std::ranges::count(setup_.config.files_read, "/dev/stdin") > 0) {
        throw Error{"standard input cannot be read twice", "use a file to be able to reload", ExitCode::bad_config};
    }
    if (is_restarting()) throw Error{"the tunnel is restarting", "try again in a moment"};
    host_.reload_policy();
    try {
        const Config config = surroundings_.read_config();
        const TunnelSetup setup{config, passphrase_ ? load_keys(config, *passphrase_) : load_keys(config)};
        if (const auto former = tls_in_force_.lock(); former && setup.keys.tls)
            setup.keys.tls->inherit_revocations(*former, platform::unix_now());
        apply(setup);
        tls_in_force_ = setup.keys.tls;
        adjust_logging(config);
        log_remarks(setup);
    } catch (const Error&) {
        host_.swap_policy();
        throw;
    }
}

void Supervisor::restart() {
    reread([this](TunnelSetup setup) {
        prompter_.check_login_is_obtainable(setup.config);
        next_setup_ = std::move(setup);
    });
    host_.swap_policy();  // the old role's scripts have yet to run
    // Behind the kill switch, a new name resolves only while the old tunnel is up.
    const Config& next = next_setup_.value().config;
    const bool needs_names = next.routing.kill_switch && next.dials();
    if (needs_names) addresses_.look_ahead(next);
    restart_by_ = platform::now() + (needs_names ? look_ahead_patience : Duration::zero());
    restart_timer_.set_after(Duration::zero());
}

void Supervisor::restart_once_resolved() {
    if (!addresses_.is_idle() && platform::now() < restart_by_) return restart_timer_.set_after(look_ahead_poll);
    stop_role("sighup");
}

void Supervisor::unlock_keys(int tries_left) {
    prompter_.ask_passphrase([this, tries_left](crypto::SecretText passphrase) {
        try {
            setup_.keys = load_keys(setup_.config, passphrase);
        } catch (const crypto::PassphraseError& error) {
            if (tries_left == 1) throw;
            log::warning("{}", error.what());
            operations_.password_rejected(PasswordRequest::Realm::private_key);
            return unlock_keys(tries_left - 1);
        }
        passphrase_ = std::move(passphrase);
        start_role();
    });
}

void Supervisor::start_role() {
    if (ending_) return;
    const Config& config = setup_.config;
    if (!std::exchange(has_started_, true)) log_remarks(setup_);  // after that, reread() does
    tls_in_force_ = setup_.keys.tls;
    // An end that dials has names to resolve first, and leaves this to its dialer.
    if (config.routing.kill_switch && !config.dials()) host_.engage_kill_switch({});
    role_ = config.is_tls_server() ? make_server_role(context_) : make_client_role(context_);
    operations_.attach(*role_);
    role_->start();
    if (std::exchange(restart_again_, false)) restart_or_carry_on();
}

void Supervisor::stop_role(std::string_view cause) {
    if (stopping_role_) return;
    stopping_role_ = true;
    prompter_.cancel();
    operations_.set_state(ending_ ? TunnelState::stopping : TunnelState::reconnecting);
    if (!role_) return role_stopped();
    role_->stop(cause, [this] { asio::post(io_, [this] { role_stopped(); }); });
}

void Supervisor::role_stopped() {
    operations_.detach();
    role_.reset();
    if (ending_ || !next_setup_) return io_.stop();

    stopping_role_ = false;
    host_.swap_policy();
    if (setup_.config.routing.kill_switch && !next_setup_->config.routing.kill_switch) host_.lift_kill_switch();
    setup_ = *std::exchange(next_setup_, std::nullopt);
    operations_.hold([this] { start_role(); });
}

void Supervisor::inherit_kill_switch() {
    const auto servers = host_.inherited_servers();
    if (!servers) return;
    if (!setup_.config.routing.kill_switch) {
        return log::warning("another run's kill switch is on, and may shut this tunnel in; `vpn down {}` lifts it",
                            setup_.config.process.name);
    }
    inherited_kill_switch_ = true;
    addresses_.remember(*servers);
}

void Supervisor::settle_kill_switch() {
    if (!setup_.config.routing.kill_switch) return;
    // A start that never worked leaves the host as it found it.
    const bool guards_nothing = !has_connected_ && !inherited_kill_switch_;
    if (asked_to_end_ || guards_nothing) return host_.lift_kill_switch();
    log::warning("the kill switch stays on; 'vpn down' lifts it");
}

}  // namespace

void supervise(const Surroundings& surroundings, Config config, std::optional<Keys> keys) {
    Supervisor{surroundings, std::move(config)}.run(std::move(keys));
}

}  // namespace vpn::app
