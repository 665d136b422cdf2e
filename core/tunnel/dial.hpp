#pragma once

#include <set>

#include "core/tunnel/address_book.hpp"
#include "core/tunnel/failover.hpp"

namespace vpn {

class Device;
class Logins;

/// What else to check: a peer answers nobody who lacks its key, so that looks just like a firewall.
std::string_view key_advice(const Config& config, std::size_t entry);

/// Decides where and when to dial, and is the only record of an attempt. A round tries every address of every remote:
///   pause -> ask a front end -> resolve -> open a link -> wait for an answer -> connected, or the next address
/// Rounds are spaced by a growing pause, which a change of network cuts short. An attempt that hears nothing goes on
/// while the next link is opened, and may still succeed until that takes its place. The kill switch is engaged once the
/// names are resolved. When the tries allowed are used up, it throws an Error with ExitCode::unreachable.
class Dial {
public:
    Dial(Desk& desk, AddressBook& book, Logins& logins, Device& device);

    /// Dials the current address, unless it is at it: at first that of the first remote, later the last that worked.
    void start();
    /// The last link came to nothing: dials again, after a pause if one is due or the server asked for one.
    void redial(Advance advance, const std::string& reason, std::optional<Seconds> pause = std::nullopt);
    /// Stops dialling, and forgets the attempt.
    void cancel();
    /// This link, the last dialled or an older one, carries the tunnel.
    void succeeded(const Path& path);
    /// Starts the time of `ping-exit`, which otherwise only a session keeps.
    void await_answer();
    /// Logs why the dialling fails. A reason is a warning only once between successes, unless it is `news`.
    void complain(const std::string& reason, bool news = false);
    void close(LinkId link);

    /// The entry in Config::connections that the link is for; nothing if it is no longer wanted.
    std::optional<std::size_t> handle(const input::LinkUp& up);
    void handle(const input::LinkFailed& failure);
    void handle(const input::PortClosed& closed);
    void handle(const input::Packet& packet);
    void handle(const DialAnswer& answer);
    void handle(const peering::Delayed& delayed);
    void handle(const peering::Resumed& resumed);
    /// Returns the best reason that is known for it.
    std::string handle(const peering::Ended& ended);
    /// `in_use` carries the tunnel.
    void handle_network_change(const std::optional<Path>& in_use);
    void handle_timeout();

    [[nodiscard]] Instant next_timeout() const;
    [[nodiscard]] Standing standing() const;
    [[nodiscard]] bool is_idle() const { return step_ == Step::idle && !attempt_; }
    [[nodiscard]] std::optional<Path> attempted_path() const;
    /// The peer or proxy behind a path, as scripts and reports should see it.
    [[nodiscard]] Endpoint outer_endpoint(const Path& path) const;
    /// A server may be checking our login, so it is too soon to give up.
    [[nodiscard]] bool awaits_verdict() const { return desk_.now < verdict_due_; }

private:
    enum class Step : std::uint8_t { idle, pausing, ordered_to_pause, consulting, resolving, asking, opening };

    struct Destination {
        std::size_t entry = 0;
        ConnectionConfig remote;
        Endpoint first_hop;               ///< the peer, or the proxy in front of it
        std::optional<IpAddress> source;  ///< of its TCP connection
    };

    /// A link that is open and does not carry the tunnel yet.
    struct Attempt {
        enum class Heard : std::uint8_t { nothing_yet, nothing, closed_port, answer };

        Path path;
        Destination destination;
        Heard heard = Heard::nothing_yet;
        Instant silent_at = never;  ///< when what was heard last no longer explains the silence
        std::string diagnosis;
        std::optional<Endpoint> stranger;  ///< who answered in the peer's place
    };

    [[nodiscard]] const ConnectionConfig& connection() const { return remotes_.at(failover_.entry()); }
    [[nodiscard]] static std::string describe(const Destination& destination);
    [[nodiscard]] std::string describe_silence() const;
    [[nodiscard]] std::string proxy_name() const;
    [[nodiscard]] bool is_stranded(const Path& path) const;

    void enter(Step step, std::optional<Duration> limit = std::nullopt);
    void begin_attempt();
    void consult(DialQuestion::About about, ConnectionConfig remote);
    void resolve();
    AddressBook::Query query_for_this_step();
    bool look_around();
    void choose_address();
    bool engage_kill_switch();
    void ask_proxy_login();
    void handle_proxy_refusal(const input::LinkFailed& failure);
    void open_link();
    void fail_to_reach(std::string_view problem);
    void move_on(Advance advance, const std::string& reason, std::optional<Seconds> ordered_pause = std::nullopt);
    void diagnose(Attempt::Heard heard, const std::string& diagnosis);

    Desk& desk_;
    AddressBook& book_;
    Logins& logins_;
    Device& device_;
    std::vector<ConnectionConfig> remotes_;  ///< as configured, or as a front end last changed them
    Failover failover_;

    Step step_ = Step::idle;
    DialQuestion::About consulting_about_ = DialQuestion::About::remote;
    std::uint64_t steps_ = 0;  ///< tells the answer that this step awaits from an earlier step's
    Instant step_ends_ = never;
    Destination destination_;
    std::optional<Attempt> attempt_;
    Destination delayed_;
    std::map<LinkId, Destination> links_;
    std::map<std::string, Login> proxy_logins_;  ///< by proxy_name(): those that are to be sent

    std::string lookup_problem_;
    bool looked_ahead_ = false;
    bool looked_around_ = false;               ///< in this attempt
    std::optional<Instant> unresolved_since_;  ///< since when no remote has had an address
    bool kill_switch_on_ = false;
    Instant kill_switch_due_{};
    bool has_bound_ = false;
    Instant ping_exit_at_ = never;
    Instant verdict_due_{};

    std::string complaint_;  ///< the latest, until there is progress
    std::set<std::string> complaints_;
};

}  // namespace vpn
