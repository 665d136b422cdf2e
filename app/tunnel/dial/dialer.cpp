#include "app/tunnel/dial/dialer.hpp"

#include <set>

#include "app/tunnel/dial/address_book.hpp"
#include "app/tunnel/dial/link_opener.hpp"
#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "platform/clock.hpp"
#include "platform/host/host.hpp"

namespace vpn::app {
namespace {

/// How long fresh addresses are waited for when old ones are at hand.
constexpr Duration lookup_patience = 250ms;
/// With none at hand, how long before the user is told.
constexpr Duration slow_lookup = 4s;
constexpr std::size_t max_remembered_servers = 64;

}  // namespace

class Dialer::Parts {
public:
    Parts(TunnelContext& context, Engine& engine, Handlers handlers)
        : context_{context},
          handlers_{std::move(handlers)},
          failover_{context.config.connections, context.config.dial},
          opener_{context,
                  engine,
                  {[this](const Path& path) { handle_opened(path); },
                   [this](const std::string& problem) { fail(fmt::format("cannot reach {}: {}", target_, problem)); }}},
          timer_{context.io, [this] { (this->*next_step_)(); }} {}

private:
    friend class Dialer;
    using Step = void (Parts::*)();
    enum class Stage : std::uint8_t { idle, pausing, ordered_to_pause, resolving, opening };

    [[nodiscard]] const ConnectionConfig& connection() const { return context_.config.connections[failover_.entry()]; }

    void report(TunnelState state, std::string_view reason = {}) const {
        if (handlers_.progress) handlers_.progress(state, reason);
    }

    void schedule(Step step, Duration delay) {
        next_step_ = step;
        timer_.set_after(delay);
    }

    void enter(Stage stage) {
        stage_ = stage;
        timer_.cancel();
        opener_.cancel();
        lookup_wanted_.reset();
    }

    void pause(Stage stage, Duration delay) {
        enter(stage);
        schedule(&Parts::resolve, delay);
    }

    void resolve() {
        enter(Stage::resolving);
        lookup_problem_.clear();
        kill_switch_deadline_ = platform::now() + look_ahead_patience;
        const std::string& name = first_hop_name(connection());
        if (!AddressBook::is_literal(name)) look_up(name);
        // By the time that the other remotes are needed, DNS may lie behind a dead tunnel.
        if (!std::exchange(looked_ahead_, true)) context_.addresses.look_ahead(context_.config, name);
        if (AddressBook::is_literal(name)) open_link();
    }

    void look_up(const std::string& name) {
        report(TunnelState::resolving);
        lookup_wanted_ = std::make_shared<bool>();
        const auto done = [this, wanted = std::weak_ptr{lookup_wanted_}](const std::string& problem) {
            if (wanted.expired()) return;
            lookup_problem_ = problem;
            open_link();
        };
        context_.addresses.look_up({name, wants_random_label(context_.config, connection()), true, done});
        if (context_.addresses.addresses(name).empty()) return schedule(&Parts::report_slow_lookup, slow_lookup);
        lookup_problem_ = "DNS does not answer";
        schedule(&Parts::open_link, lookup_patience);
    }

    void report_slow_lookup() {
        complain(fmt::format("cannot resolve '{}' yet: DNS does not answer", first_hop_name(connection())));
    }

    void open_link() {
        enter(Stage::opening);
        const ConnectionConfig& remote = connection();
        const std::string& name = first_hop_name(remote);
        const std::vector<IpAddress> known = context_.addresses.addresses(name);
        const std::optional<IpAddress> address = failover_.choose(known);
        names_failed_ = names_failed_ || !lookup_problem_.empty();
        if (!address) {
            const std::string problem = known.empty() ? lookup_problem_ : "it has no address that is left to try";
            const std::string_view fix = kill_switch_on_
                                             ? "the kill switch blocks DNS, so stop the tunnel and start it again"
                                             : "check the name and this machine's DNS";
            return fail(fmt::format("cannot resolve '{}': {}; {}", name, problem, fix));
        }
        unresolved_since_.reset();
        if (!engage_kill_switch()) return schedule(&Parts::open_link, look_ahead_poll);

        const Endpoint first_hop{*address, remote.proxy ? remote.proxy->port : remote.port, scope_of(name)};
        target_ = remote.proxy ? fmt::format("{}:{} through the proxy at {}", remote.host, remote.port, first_hop)
                               : first_hop.to_string();
        const std::string news =
            fmt::format("connecting to {} over {}", target_, remote.transport == Transport::udp ? "UDP" : "TCP");
        failover_.failed_rounds() == 0 ? log::info("{}", news) : log::detail("{}", news);
        note_server(*address);
        report(TunnelState::dialing);
        opener_.open({failover_.entry(), first_hop});
    }

    /// False while it is worth waiting for more names.
    bool engage_kill_switch() {
        if (!context_.config.routing.kill_switch) return true;
        if (!kill_switch_on_ && !context_.addresses.is_idle() && lookup_problem_.empty() &&
            platform::now() < kill_switch_deadline_) {
            return false;
        }
        context_.host.engage_kill_switch(context_.addresses.everything());
        kill_switch_on_ = true;
        return true;
    }

    void note_server(const IpAddress& address) {
        if (std::ranges::count(servers_, address) > 0) return;
        if (servers_.size() == max_remembered_servers) servers_.erase(servers_.begin());
        servers_.push_back(address);
        if (handlers_.new_server) handlers_.new_server();
    }

    void handle_opened(const Path& path) {
        enter(Stage::idle);
        handlers_.dialled(path, failover_.entry());
    }

    /// Says each thing once, however many rounds go by.
    void complain(const std::string& reason) {
        if (complaints_.size() == max_remembered_servers) complaints_.clear();
        complaints_.insert(reason).second ? log::warning("{}", reason) : log::detail("{}", reason);
        report(TunnelState::reconnecting, reason);
    }

    void fail(const std::string& reason) {
        complain(reason);
        move_on(Failover::Advance::next_address, reason, std::nullopt);
    }

    void move_on(Failover::Advance advance, std::string_view reason, std::optional<Seconds> ordered_pause) {
        const int rounds_before = failover_.failed_rounds();
        const std::optional<Duration> delay = failover_.advance(advance);
        if (!delay) throw Error{reason, "giving up, as connect-retry-max says", ExitCode::unreachable};
        if (failover_.failed_rounds() > rounds_before) finish_round(reason);
        pause(ordered_pause ? Stage::ordered_to_pause : Stage::pausing, ordered_pause ? *ordered_pause : *delay);
    }

    void finish_round(std::string_view reason) {
        const std::optional<Seconds> limit = context_.config.dial.resolve_retry;
        const Instant now = platform::now();
        if (limit && unresolved_since_ && now - *unresolved_since_ >= *limit) {
            throw Error{reason, "giving up, as resolv-retry says", ExitCode::unreachable};
        }
        if (!unresolved_since_) unresolved_since_ = now;
        if (std::exchange(names_failed_, false) && handlers_.names_failing) handlers_.names_failing();
    }

    TunnelContext& context_;
    Handlers handlers_;
    Failover failover_;
    LinkOpener opener_;
    Timer timer_;
    Step next_step_ = nullptr;
    Stage stage_ = Stage::idle;

    std::shared_ptr<bool> lookup_wanted_;  ///< a lookup's answer is ignored once this is gone
    std::string lookup_problem_;
    bool looked_ahead_ = false;
    bool names_failed_ = false;  ///< in this round
    /// Since when no remote has had an address.
    std::optional<Instant> unresolved_since_ = platform::now();
    bool kill_switch_on_ = false;
    Instant kill_switch_deadline_{};

    std::string target_;  ///< for messages
    std::set<std::string> complaints_;
    std::vector<IpAddress> servers_;
};

Dialer::Dialer(TunnelContext& context, Engine& engine, Handlers handlers)
    : parts_{std::make_unique<Parts>(context, engine, std::move(handlers))} {}

Dialer::~Dialer() = default;

void Dialer::dial() {
    if (parts_->stage_ == Parts::Stage::idle) parts_->pause(Parts::Stage::pausing, Duration::zero());
}

void Dialer::redial(Failover::Advance advance, std::string_view reason, std::optional<Seconds> pause) {
    // While a new link is on its way, the end of an older attempt changes nothing, unless a pause is ordered.
    if (parts_->stage_ == Parts::Stage::idle || pause) parts_->move_on(advance, reason, pause);
}

void Dialer::succeeded(const Path& path) {
    cancel();
    parts_->complaints_.clear();
    parts_->names_failed_ = false;
    if (const auto destination = parts_->opener_.destination_of(path.link)) {
        parts_->failover_.succeeded(destination->entry, destination->first_hop.address);
    }
}

void Dialer::cancel() {
    parts_->enter(Parts::Stage::idle);
}

void Dialer::hurry() {
    parts_->failover_.forget_backoff();
    const Parts::Stage stage = parts_->stage_;
    if (stage == Parts::Stage::idle || stage == Parts::Stage::ordered_to_pause || parts_->opener_.is_asking()) return;
    parts_->pause(Parts::Stage::pausing, Duration::zero());
}

void Dialer::complain(const std::string& reason) {
    parts_->complain(reason);
}

void Dialer::close(LinkId link) {
    parts_->opener_.close(link);
}

bool Dialer::has_alternative() const {
    return parts_->failover_.has_alternative();
}

const std::string& Dialer::target() const {
    return parts_->target_;
}

Endpoint Dialer::outer_endpoint(const Path& path) const {
    const auto destination = parts_->opener_.destination_of(path.link);
    const bool proxied = destination && parts_->context_.config.connections[destination->entry].proxy;
    return proxied ? destination->first_hop : path.remote;
}

const std::vector<IpAddress>& Dialer::servers() const {
    return parts_->servers_;
}

bool Dialer::is_stranded(const Path& path) const {
    return parts_->opener_.is_stranded(path.link);
}

}  // namespace vpn::app
