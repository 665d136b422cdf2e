#pragma once

#include "core/tunnel/admission.hpp"
#include "core/tunnel/certificate_watch.hpp"
#include "core/tunnel/device.hpp"
#include "core/tunnel/dial.hpp"
#include "core/tunnel/login.hpp"
#include "core/tunnel/reload.hpp"
#include "core/tunnel/signer.hpp"
#include "core/tunnel/tunnel.hpp"

namespace vpn {

/// The inside of a Tunnel, private to this folder.
class Tunnel::Parts {
public:
    Parts(std::shared_ptr<const Config> config, Memory memory, Machine& machine, Switchboard& switchboard,
          Transmitter& transmitter, Instant now, Observer observer)
        : desk_{std::move(config), std::move(memory), machine, now},
          switchboard_{switchboard},
          transmitter_{transmitter},
          observer_{std::move(observer)} {
        if (!desk_.memory.has_run) desk_.memory.fixed_at_start = desk_.config->fixed;
        if (desk_.config->dials()) dial_.emplace(desk_, book_, logins_, device_);
        published_ = standing();
    }

private:
    friend class Tunnel;

    enum class Phase : std::uint8_t { held, starting, preparing, running, stopping, ended };

    /// With the one peer of a client or a point-to-point tunnel.
    struct Connection {
        peering::Connected terms;
        Endpoint remote;
        bool is_announced = false;  ///< its device has been ready
    };

    struct Stop {
        std::string cause;  ///< the scripts' $signal
        bool restarts = false;
        Instant parted_by;
        Instant scripts_due;  ///< when those that have not ended are given up
        bool is_hurried = false;
        bool closes_device = false;
    };

    [[nodiscard]] const Config& config() const { return *desk_.config; }
    [[nodiscard]] Instant now() const { return desk_.now; }
    [[nodiscard]] bool is_active() const { return peering_ && phase_ < Phase::stopping; }
    [[nodiscard]] bool has_clients() const { return config().role == Role::server && is_listening_; }
    void emit(Effect effect) { desk_.effects.push(std::move(effect)); }

    // Starting: start_and_stop.cpp.
    void open_plugins();
    void begin();
    void bind(std::size_t resolved = 0);
    void log_in();
    void prepare();
    void run();
    void open_device_early(std::optional<std::size_t> entry);
    void look_up_callers(const ListenerConfig& listener);
    void log_remarks() const;

    // Inputs.
    void on(const input::Start&);
    void on(const input::Timeout&);
    void on(const input::Packet& packet);
    void on(const Notice& notice);
    void on(const input::Accepted& accepted) { peering_->handle_accepted(accepted.path, now()); }
    void on(const input::LinkUp& up);
    void on(const input::LinkFailed& failure) { dial_.value().handle(failure); }
    void on(const input::LinkDown& down);
    void on(const input::PortClosed& closed) { dial_.value().handle(closed); }
    void on(const input::Resolved& found) { desk_.lookups.deliver(found); }
    void on(const input::HostDone& done) { desk_.host_changes.deliver(done); }
    void on(const input::NamesServed& served);
    void on(const input::PluginsOpened& opened) { desk_.memory.plugin_hooks = opened.hooks; }
    void on(const input::ScriptDone& done);
    void on(const input::Answer& answer) { logins_.handle(answer); }
    void on(const input::KeyUsed& used) { signer_.handle(used); }
    void on(const input::NetworkChanged&);
    void on(const input::DeviceLost&) { device_.recreate(); }
    void on(Signal signal);
    void on(const input::Reloaded& reloaded);
    void on(const input::Fault& fault);
    void on(const input::Kick& kick);
    void on(const input::ForgetPasswords&) {
        logins_.forget();
        signer_.log_out();
    }
    void on(const input::CheckPath&) {
        if (is_active()) peering_->check_path(now());
    }
    void on(const DialAnswer& answer) {
        if (dial_) dial_->handle(answer);
    }
    void on(const input::ReloadOrder&);
    void on(const input::CheckRevocations& check);
    void apply_revocations();
    void adopt(const Reload::Candidate& next, const std::map<ClientId, ClientSettings>& settings);

    // The Peering's events: connection.cpp.
    void on(const peering::Connected& connected);
    void on(const peering::Delayed& delayed);
    void on(const peering::Resumed& resumed);
    void on(const peering::InDoubt& doubt) { doubt_ = doubt.reason; }
    void on(const peering::Stalled&);
    void on(const peering::Recovered&);
    void on(const peering::LinkUnused& unused);
    void on(const peering::VerifyServer& request);
    void on(const peering::NeedLogin&);
    void on(const peering::NeedSignature& need) { signer_.add(need); }
    void on(const peering::Challenge& challenge);
    void on(peering::Ended ended);

    // Coming back: connection.cpp.
    void retry_login(const peering::Ended& ended);
    void seek_login(bool beside_old_session, const std::function<void()>& step);
    void come_back(const peering::Ended& ended, Duration lasted);
    void reconnect();
    void forget_connection();
    void spare_peer();
    void end_stall();
    void end_challenge();
    void follow_network();

    // Stopping: start_and_stop.cpp.
    void stop(std::string_view cause, bool restarts = false);
    void fail(const Error& error);
    void go_on_stopping();
    void exit();

    // After every input.
    void advance();
    bool take_event();
    void announce();
    void publish();

    [[nodiscard]] Endpoint outer_endpoint(const Path& path) const {
        return dial_ ? dial_->outer_endpoint(path) : path.remote;
    }
    [[nodiscard]] Duration script_time_limit() const { return config().scripts.time_limit.value_or(usual_script_time); }
    [[nodiscard]] Standing standing() const;
    [[nodiscard]] Instant next_timeout() const;

    Desk desk_;
    Switchboard& switchboard_;
    Transmitter& transmitter_;
    Observer observer_;

    Scripts scripts_{desk_};
    AddressBook book_{desk_};
    Logins logins_{desk_};
    Signer signer_{desk_, logins_, [this](std::uint64_t session) { peering_->handle_signed(session, now()); }};
    Device device_{desk_, scripts_};
    Reload reload_{desk_, book_, logins_};
    bool is_hup_waiting_ = false;  ///< for the keys and the plugins, which a reload needs
    std::optional<Dial> dial_;     ///< unless we listen
    std::unique_ptr<Peering> peering_;
    Server* server_ = nullptr;  ///< the peering, if it is one
    std::optional<Admission> admission_;
    std::optional<CertificateWatch> certificates_;

    Phase phase_ = Phase::held;
    bool is_listening_ = false;
    bool is_serving_ = false;  ///< a server of many, once its device has been ready
    std::optional<Connection> connection_;
    Instant changed_at_{};  ///< when that began, or the last one ended
    bool is_stalled_ = false;
    bool awaits_proof_ = config().process.wait.has_value();
    std::string doubt_;
    std::optional<std::string> challenge_;
    Standing unconnected_{TunnelState::waiting, "no peer has connected yet"};  ///< of an end that listens
    bool awaits_login_ = false;                                                ///< before it dials again
    std::optional<Error> login_fault_;  ///< of an attempt beside the old session, which may yet recover
    Instant login_fault_due_ = never;
    std::string verifying_;  ///< the lane of the only tls-verify whose verdict counts
    std::optional<Endpoint> told_ipchange_;
    Instant network_due_ = never;

    std::optional<Stop> stop_;
    std::optional<Error> fault_;
    Instant asked_to_end_at_ = never;

    Standing published_;
    UnixTime published_since_ = desk_.unix_now();
};

}  // namespace vpn
