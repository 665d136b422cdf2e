#include "core/tunnel/dial.hpp"

#include "core/base/log.hpp"
#include "core/control/packet.hpp"
#include "core/tunnel/device.hpp"
#include "core/tunnel/login.hpp"

namespace vpn {
namespace {

/// How long fresh addresses are waited for when old ones are at hand.
constexpr Duration lookup_patience = 250ms;
/// With none at hand, how long before the user is told.
constexpr Duration slow_lookup = 4s;
constexpr Duration look_ahead_poll = 10ms;
/// Linux has sent its SYN at least three times by then. A proxy has its own lookup and connection to make.
constexpr Seconds default_tcp_time_limit{4};
constexpr Seconds default_proxy_time_limit{20};
/// A first packet is repeated at least every two seconds, so a port that is still closed has said so again by then.
constexpr Duration silence_before_advice = 3s;
constexpr std::size_t max_remembered_complaints = 64;

}  // namespace

std::string_view key_advice(const Config& config, std::size_t entry) {
    const WrappingConfig& wrapping = config.tls.wrappings.at(config.connections.at(entry).link.wrapping);
    if (config.mode == Mode::psk) return "that both ends have the same key (a different key gets no answer)";
    if (config.mode == Mode::static_key) {
        return "that both ends have the same key, --cipher, --auth, --comp-lzo and --fragment";
    }
    if (wrapping.tls_auth) return "that both ends have the same tls-auth key and --auth, and opposite key directions";
    if (wrapping.tls_crypt || wrapping.tls_crypt_v2) return "that the tls-crypt key is the one that the server expects";
    return "whether the server wants a tls-auth or tls-crypt key";
}

Dial::Dial(Desk& desk, AddressBook& book, Logins& logins, Device& device)
    : desk_{desk},
      book_{book},
      logins_{logins},
      device_{device},
      remotes_{desk.config->connections},
      failover_{remotes_, desk.config->dial},
      unresolved_since_{desk.now} {}

void Dial::enter(Step step, std::optional<Duration> limit) {
    if (step_ == Step::opening) desk_.effects.push(effect::CancelLink{});
    if (step_ == Step::asking) logins_.stop_asking();
    if (step_ == Step::consulting) desk_.effects.push(effect::AskWhereToDial{});
    step_ = step;
    ++steps_;
    step_ends_ = limit ? desk_.now + *limit : never;
}

void Dial::start() {
    if (step_ == Step::idle) enter(Step::pausing, 0s);
}

void Dial::redial(Advance advance, const std::string& reason, std::optional<Seconds> pause) {
    // While a new link is on its way, the end of an older attempt changes nothing, unless a pause is ordered.
    if (step_ == Step::idle || pause) move_on(advance, reason, pause);
}

void Dial::cancel() {
    enter(Step::idle);
    attempt_.reset();
    verdict_due_ = {};
}

void Dial::succeeded(const Path& path) {
    cancel();
    complaint_.clear();
    complaints_.clear();
    ping_exit_at_ = never;
    if (const auto link = links_.find(path.link); link != links_.end()) {
        remotes_.at(link->second.entry) = link->second.remote;
        failover_.succeeded(link->second.entry, link->second.first_hop.address);
    }
}

void Dial::await_answer() {
    const LivenessConfig& liveness = desk_.config->liveness;
    if (!liveness.exit_on_ping_timeout || desk_.config->mode == Mode::static_key) return;
    ping_exit_at_ = std::min(ping_exit_at_, deadline_after(desk_.now, liveness.ping_timeout));
}

void Dial::complain(const std::string& reason, bool news) {
    if (complaints_.size() == max_remembered_complaints) complaints_.clear();
    complaints_.insert(reason).second || news ? log::warning("{}", reason) : log::detail("{}", reason);
    complaint_ = reason;
}

void Dial::close(LinkId link) {
    links_.erase(link);
    desk_.effects.push(effect::CloseLink{link});
}

void Dial::begin_attempt() {
    const Machine::FrontEnd& front_end = desk_.machine.front_end;
    if (!front_end.chooses_remote && !front_end.chooses_proxy) return resolve();
    consult(front_end.chooses_remote ? DialQuestion::About::remote : DialQuestion::About::proxy,
            desk_.config->connections.at(failover_.entry()));
}

void Dial::consult(DialQuestion::About about, ConnectionConfig remote) {
    enter(Step::consulting);
    consulting_about_ = about;
    desk_.effects.push(effect::AskWhereToDial{DialQuestion{about, failover_.entry(), std::move(remote)}});
}

void Dial::handle(const DialAnswer& answer) {
    if (step_ != Step::consulting) return;
    if (answer.skip > 0) {
        failover_.skip(answer.skip);
        return begin_attempt();
    }
    if (consulting_about_ == DialQuestion::About::remote && desk_.machine.front_end.chooses_proxy) {
        return consult(DialQuestion::About::proxy, answer.remote);
    }
    if (first_hop_name(answer.remote) != first_hop_name(connection())) failover_.forget_address();
    remotes_.at(failover_.entry()) = answer.remote;
    resolve();
}

void Dial::resolve() {
    const std::string& name = first_hop_name(connection());
    const bool is_known = !book_.addresses(name).empty();
    enter(Step::resolving, is_known ? lookup_patience : slow_lookup);
    complaint_.clear();
    lookup_problem_ = literal_address(name) ? "" : "DNS does not answer";
    kill_switch_due_ = desk_.now + look_ahead_patience;
    looked_around_ = false;
    book_.look_up(query_for_this_step());
    // By the time that the other remotes are needed, DNS may lie behind a dead tunnel.
    // Behind a proxy that is yet to be chosen, though, their names are none of the local network's business.
    if (!std::exchange(looked_ahead_, true) && !desk_.machine.front_end.chooses_proxy)
        book_.look_ahead(*desk_.config, name);
    if (literal_address(name)) choose_address();
}

AddressBook::Query Dial::query_for_this_step() {
    return {first_hop_name(connection()), desk_.config->dial.random_hostname && !connection().proxy, true,
            [this, step = steps_](const std::string& problem) {
                if (step != steps_) return;
                lookup_problem_ = problem;
                choose_address();
            }};
}

/// The host's resolver may lead into the dead tunnel, and the server may have moved. The local network learns the name
/// by this, and may lie, so the addresses at hand get their turn first.
bool Dial::look_around() {
    const bool is_shut_in = desk_.memory.has_routed || desk_.memory.kill_switch_guards || kill_switch_on_;
    const bool has_hope = failover_.failed_rounds() == 0 && !book_.addresses(first_hop_name(connection())).empty();
    if (lookup_problem_.empty() || !is_shut_in || has_hope || std::exchange(looked_around_, true)) return false;
    enter(Step::resolving, slow_lookup);
    book_.look_around(query_for_this_step());
    return true;
}

void Dial::choose_address() {
    if (look_around()) return;
    const ConnectionConfig& remote = connection();
    const std::string& name = first_hop_name(remote);
    const std::vector<IpAddress> known = book_.addresses(name);
    const std::optional<IpAddress> address = failover_.choose(known);
    if (!address) {
        complain(fmt::format("cannot resolve '{}': {}; check the name and this machine's DNS", name,
                             known.empty() ? lookup_problem_ : "it has no address that is left to try"));
        return move_on(Advance::next_address, complaint_);
    }
    unresolved_since_.reset();
    if (!engage_kill_switch()) return enter(Step::resolving, look_ahead_poll);

    destination_ = {failover_.entry(), remote,
                    book_.endpoint(*address, remote.proxy ? remote.proxy->port : remote.port, name)};
    const std::string news = fmt::format("connecting to {} over {}", describe(destination_),
                                         remote.transport == Transport::udp ? "UDP" : "TCP");
    failover_.failed_rounds() == 0 ? log::info("{}", news) : log::detail("{}", news);
    complaint_.clear();
    device_.spare_server(destination_.first_hop);
    std::string problem = "there is no route to it; check that this machine is on a network";
    try {
        if (desk_.machine.source_for(destination_.first_hop)) problem.clear();
    } catch (const Error& error) {
        problem = error.what();
    }
    if (!problem.empty()) return fail_to_reach(problem);
    const bool logs_in_at_once = remote.proxy && remote.proxy->auth == ProxyConfig::Auth::basic;
    logs_in_at_once && !proxy_logins_.contains(proxy_name()) ? ask_proxy_login() : open_link();
}

/// False while it is worth waiting for more names.
bool Dial::engage_kill_switch() {
    if (!desk_.config->routing.kill_switch) return true;
    if (!kill_switch_on_ && !book_.is_idle() && lookup_problem_.empty() && desk_.now < kill_switch_due_) return false;
    desk_.apply({request::EngageKillSwitch{book_.everything()}});
    return kill_switch_on_ = true;
}

void Dial::ask_proxy_login() {
    enter(Step::asking);
    logins_.ask_proxy_login(proxy_name(), connection().proxy.value().login.value_or(Login{}), [this](Login login) {
        step_ = Step::idle;  // there is no question left to withdraw
        proxy_logins_[proxy_name()] = std::move(login);
        open_link();
    });
}

void Dial::open_link() {
    const ConnectionConfig& remote = connection();
    const Family family = destination_.first_hop.address.family;
    const LocalBinding bind = remote.bind.value_or(LocalBinding{});
    const Endpoint local =
        bind.host.empty() ? Endpoint{{family}, bind.port} : book_.local_endpoint(bind.host, bind.port, std::nullopt);
    if (!bind.host.empty()) book_.look_up({.name = bind.host, .urgent = false});  // for the next time
    if (local.address.family != family) return fail_to_reach("its address family is not that of --local");

    enter(Step::opening,
          remote.connect_timeout.value_or(remote.proxy ? default_proxy_time_limit : default_tcp_time_limit));
    effect::OpenLink order{destination_.entry, remote, destination_.first_hop, local};
    const bool may_log_in = remote.proxy && remote.proxy->auth != ProxyConfig::Auth::on_demand_no_cleartext;
    if (const auto login = proxy_logins_.find(proxy_name()); may_log_in && login != proxy_logins_.end()) {
        order.proxy_login = login->second;
    }
    desk_.effects.push(std::move(order));
}

std::optional<std::size_t> Dial::handle(const input::LinkUp& up) {
    if (step_ != Step::opening) {
        if (!links_.contains(up.path.link)) close(up.path.link);
        return std::nullopt;
    }
    enter(Step::idle);
    has_bound_ = true;
    destination_.source = up.source;
    links_[up.path.link] = destination_;
    attempt_ = Attempt{.path = up.path, .destination = destination_, .silent_at = desk_.now + silence_before_advice};
    complaint_.clear();
    return destination_.entry;
}

void Dial::handle(const input::LinkFailed& failure) {
    using Cause = input::LinkFailed::Cause;
    if (step_ != Step::opening) return;
    // At the start this is a mistake to be mended. Later it is an address that has gone, and may come back.
    if (failure.cause == Cause::cannot_bind && !has_bound_) throw Error{failure.error};
    has_bound_ = true;
    if (failure.cause == Cause::cannot_bind || failure.cause == Cause::unreachable) {
        return fail_to_reach(failure.error.what());
    }
    try {
        handle_proxy_refusal(failure);
    } catch (const Error& error) {
        // Anyone on the way can forge one, and giving up would take the routes away.
        if (!desk_.memory.has_connected) throw;
        complain(error.what());
        move_on(Advance::next_address, complaint_);
    }
}

void Dial::handle_proxy_refusal(const input::LinkFailed& failure) {
    using Cause = input::LinkFailed::Cause;
    using Auth = ProxyConfig::Auth;
    const Auth auth = connection().proxy.value().auth;
    if (failure.cause == Cause::login_needed && auth == Auth::on_demand) return ask_proxy_login();

    std::string_view fix = "name a file that holds them after the proxy's port";
    if (auth == Auth::on_demand_no_cleartext) fix = "Basic sends them in clear, which 'auto-nct' forbids; use 'auto'";
    if (failure.cause == Cause::login_rejected) {
        desk_.effects.push(effect::Rejected{PasswordRequest::Realm::http_proxy});
        fix = "check them";
    }
    throw Error{fmt::format("cannot use the proxy {}: {}", proxy_name(), failure.error.what()), fix,
                ExitCode::auth_failed};
}

void Dial::fail_to_reach(std::string_view problem) {
    complain(fmt::format("cannot reach {}: {}", describe(destination_), problem));
    move_on(Advance::next_address, complaint_);
}

void Dial::move_on(Advance advance, const std::string& reason, std::optional<Seconds> ordered_pause) {
    const int rounds_before = failover_.failed_rounds();
    const std::optional<Duration> delay = failover_.advance(advance);
    if (!delay && awaits_verdict()) return enter(Step::pausing, verdict_due_ - desk_.now);
    if (!delay) throw Error{reason, "giving up, as connect-retry-max says", ExitCode::unreachable};
    if (failover_.failed_rounds() > rounds_before) {
        const std::optional<Seconds> limit = desk_.config->dial.resolve_retry;
        if (limit && unresolved_since_ && desk_.now - *unresolved_since_ >= *limit) {
            throw Error{reason, "giving up, as resolv-retry says", ExitCode::unreachable};
        }
        if (!unresolved_since_) unresolved_since_ = desk_.now;
    }
    enter(ordered_pause ? Step::ordered_to_pause : Step::pausing, ordered_pause ? *ordered_pause : *delay);
}

void Dial::diagnose(Attempt::Heard heard, const std::string& diagnosis) {
    Attempt& attempt = attempt_.value();
    attempt.silent_at = heard == Attempt::Heard::nothing ? never : desk_.now + silence_before_advice;
    if (std::exchange(attempt.heard, heard) == heard) return;
    // The cause has changed, so it is news if the old one returns.
    if (heard == Attempt::Heard::nothing) complaints_.erase(attempt.diagnosis);
    complain(attempt.diagnosis = diagnosis);
    const ConnectionConfig& remote = desk_.config->connections.at(attempt.destination.entry);
    if (heard == Attempt::Heard::nothing && remote.connect_timeout) return;
    if (failover_.has_alternative() || desk_.config->dial.max_attempts > 0) redial(Advance::next_address, diagnosis);
}

void Dial::handle(const input::PortClosed& closed) {
    if (!attempt_ || attempt_->path.link != closed.link || attempt_->heard == Attempt::Heard::answer) return;
    diagnose(Attempt::Heard::closed_port,
             fmt::format("cannot reach {}: the UDP port is closed; check the port and --proto, and that the server is "
                         "running",
                         describe(attempt_->destination)));
}

void Dial::handle(const input::Packet& packet) {
    if (!attempt_ || attempt_->path.link != packet.path.link || attempt_->heard == Attempt::Heard::answer) return;
    const bool may_float = desk_.config->connections.at(attempt_->destination.entry).link.may_float;
    if (may_float || attempt_->path.same_peer(packet.path)) {
        attempt_->heard = Attempt::Heard::answer;
        attempt_->silent_at = never;
        complaint_.clear();
        ping_exit_at_ = never;
    } else if (const auto head = ControlHead::peek(packet.bytes); head && head->opcode == Opcode::server_reset) {
        // Anyone could have sent it, so it only words the advice that silence would bring anyway.
        attempt_->stranger = packet.path.remote;
    }
}

void Dial::handle(const peering::Delayed& delayed) {
    delayed_ = attempt_ ? attempt_->destination : destination_;
    attempt_.reset();
    verdict_due_ = delayed.until;
    complain(delayed.reason);
    start();
}

void Dial::handle(const peering::Resumed& resumed) {
    cancel();
    attempt_ = Attempt{resumed.path, delayed_, Attempt::Heard::answer};
    links_[resumed.path.link] = delayed_;  // a fixed port has served others since
    failover_.return_to(delayed_.entry, delayed_.first_hop.address);
    complaint_.clear();
}

std::string Dial::handle(const peering::Ended& ended) {
    using Cause = peering::Ended::Cause;
    if (ended.cause != Cause::no_answer) verdict_due_ = {};
    if (ended.still_trying || !attempt_) return ended.reason;
    const std::string silence =
        attempt_->heard == Attempt::Heard::closed_port ? attempt_->diagnosis : describe_silence();
    const Attempt attempt = *std::exchange(attempt_, std::nullopt);
    if (attempt.heard == Attempt::Heard::answer) return ended.reason;
    if (ended.cause != Cause::link_lost) return ended.cause == Cause::no_answer ? silence : ended.reason;
    return fmt::format("{} closed the connection without an answer; check the port, and {}",
                       describe(attempt.destination), key_advice(*desk_.config, attempt.destination.entry));
}

void Dial::handle_network_change(const std::optional<Path>& in_use) {
    failover_.forget_backoff();
    const bool is_under_way =
        step_ != Step::idle && step_ != Step::ordered_to_pause && step_ != Step::asking && step_ != Step::consulting;
    if (is_under_way) enter(Step::pausing, 0s);
    if (attempt_ ? attempt_->heard == Attempt::Heard::nothing || is_stranded(attempt_->path)
                 : in_use && is_stranded(*in_use)) {
        start();
    }
}

/// Whether this link's packets would now have to leave from another address, which a TCP connection cannot survive.
bool Dial::is_stranded(const Path& path) const try {
    const auto link = links_.find(path.link);
    if (link == links_.end() || !link->second.source) return false;
    const std::optional<LocalBinding>& bind = desk_.config->connections.at(link->second.entry).bind;
    if (bind && !bind->host.empty()) return false;
    const std::optional<IpAddress> source = desk_.machine.source_for(link->second.first_hop);
    return source && source != link->second.source;
} catch (const Error&) {
    return false;  // no better way exists either
}

void Dial::handle_timeout() {
    if (desk_.is_due(ping_exit_at_)) {
        throw Error{"no answer from the peer", "giving up, as ping-exit says", ExitCode::unreachable};
    }
    if (desk_.is_due(step_ends_)) {
        const std::string& name = first_hop_name(connection());
        if (step_ == Step::opening) {
            has_bound_ = true;
            fail_to_reach("no answer; check the address and any firewall on the way");
        } else if (step_ == Step::pausing || step_ == Step::ordered_to_pause) {
            begin_attempt();
        } else if (book_.addresses(name).empty()) {
            if (!look_around()) complain(fmt::format("cannot resolve '{}' yet: DNS does not answer", name));
        } else {
            choose_address();
        }
    }
    if (attempt_ && desk_.is_due(attempt_->silent_at)) diagnose(Attempt::Heard::nothing, describe_silence());
}

Instant Dial::next_timeout() const {
    return std::min({step_ends_, ping_exit_at_, attempt_ ? attempt_->silent_at : never});
}

Standing Dial::standing() const {
    if (!complaint_.empty()) return {TunnelState::reconnecting, complaint_};
    if (step_ == Step::resolving) return {TunnelState::resolving};
    if (step_ == Step::asking || step_ == Step::opening) return {TunnelState::dialing};
    if (!attempt_) return {has_bound_ || desk_.memory.has_run ? TunnelState::reconnecting : TunnelState::starting};
    return {attempt_->heard == Attempt::Heard::answer ? TunnelState::authenticating : TunnelState::waiting};
}

std::optional<Path> Dial::attempted_path() const {
    return attempt_ ? std::optional{attempt_->path} : std::nullopt;
}

Endpoint Dial::outer_endpoint(const Path& path) const {
    const auto link = links_.find(path.link);
    const bool proxied = link != links_.end() && link->second.remote.proxy;
    return proxied ? link->second.first_hop : path.remote;
}

std::string Dial::describe(const Destination& destination) {
    const ConnectionConfig& remote = destination.remote;
    if (!remote.proxy) return destination.first_hop.to_string();
    return fmt::format("{}:{} through the proxy at {}", remote.host, remote.port, destination.first_hop);
}

std::string Dial::describe_silence() const {
    const Attempt& attempt = attempt_.value();
    if (attempt.stranger) {
        return fmt::format(
            "no answer from {}, but one from {}; if that is the same server, dial that address, add --float here, or "
            "add `multihome` there",
            describe(attempt.destination), *attempt.stranger);
    }
    return fmt::format("no answer from {}; check the address and port, any firewall on the way, and {}",
                       describe(attempt.destination), key_advice(*desk_.config, attempt.destination.entry));
}

std::string Dial::proxy_name() const {
    const std::optional<ProxyConfig>& proxy = connection().proxy;
    return proxy ? fmt::format("{}:{}", proxy->host, proxy->port) : "";
}

}  // namespace vpn
