#include "core/client/static_peering.hpp"

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "core/control/mismatch.hpp"
#include "core/data/switchboard.hpp"
#include "core/peering/options_string.hpp"
#include "core/peering/terms.hpp"

namespace vpn {
namespace {

constexpr Duration first_greeting_interval = 100ms;
constexpr Duration longest_greeting_interval = 2s;
constexpr std::size_t max_unproven_links = 64;
constexpr Duration old_run_probe_interval = 1s;
constexpr int old_run_probes = 5;

}  // namespace

StaticPeering::StaticPeering(const Wiring& wiring, Instant now)
    : wiring_{wiring}, config_{std::make_shared<const Config>(wiring.config)} {
    install_peer(now);
    if (config_->dials()) {
        entry_ = 0;
    } else {
        start(std::nullopt, now);
    }
}

StaticPeering::~StaticPeering() {
    wiring_.switchboard.remove_peer(*peer_);
}

void StaticPeering::install_peer(Instant now) {
    UnixTime start_time = unix_time_at(now, wiring_.unix_time_at_boot);
    if (peer_) {
        // Packet ids begin again, so the time in them must be later than the last.
        start_time = std::max(start_time, id_time_ + 1);
        wiring_.switchboard.remove_peer(*peer_);
    }
    peer_ = wiring_.switchboard.add_peer(peer_options_for(*config_, {.cipher = config_->data.cipher}, start_time));
    const KeyDirection direction = config_->data.secret_direction;
    peer_->install_key(0, *wiring_.keys.static_key, send_slot(direction), receive_slot(direction));
    peer_->send_with(0);
    id_time_ = start_time;
    renumber_at_ = Instant{Seconds{start_time + 1 - wiring_.unix_time_at_boot}};
    wiring_.switchboard.set_default_peer(peer_);
}

void StaticPeering::use_path(const std::optional<Path>& path) {
    if (path_ && !(path && path->link == path_->link)) events_.push(peering::LinkUnused{path_->link});
    path_ = path;
    peer_->set_path(path);
}

void StaticPeering::start(const std::optional<Path>& path, Instant now) {
    stop();
    use_path(path);
    keepalive_.emplace(config_->liveness, now);
    options_compared_ = false;
    packets_before_start_ = peer_->stats().traffic.packets_understood();
    if (!config_->dials()) return;
    greeting_interval_ = first_greeting_interval;
    greet_at_ = now;
    give_up_at_ = now + connect_timeout(wiring_.config, entry_);
}

void StaticPeering::stop() {
    connected_ = false;
    keepalive_.reset();
    mtu_search_.reset();
    packets_before_check_.reset();
    greet_at_ = give_up_at_ = never;
}

void StaticPeering::end(peering::Ended ended, Instant now) {
    stop();
    // Over UDP a listener goes on sending to where the peer was last, in case it is still there.
    if (config_->dials() || (path_ && path_->transport == Transport::tcp)) use_path(std::nullopt);
    events_.push(std::move(ended));
    if (!config_->dials()) start(path_, now);
}

void StaticPeering::handle_dialled(const Path& path, std::size_t entry, Instant now) {
    if (std::exchange(entry_, entry) != entry) {
        config_ = std::make_shared<const Config>(select_connection(wiring_.config, entry));
        install_peer(now);
    }
    start(path, now);
    handle_timeout(now);
}

void StaticPeering::handle_accepted(const Path& path, Instant now) {
    unproven_links_.push_back(path.link);
    if (unproven_links_.size() > max_unproven_links) {
        events_.push(peering::LinkUnused{unproven_links_.front()});
        unproven_links_.pop_front();
    }
    // OpenVPN may have nothing to say until it is asked. The answer is what makes this link the tunnel's.
    if (path_) return;
    peer_->set_path(path);
    peer_->send_message(occ_message(OccType::options_request), wiring_.transmitter, now);
    peer_->set_path(std::nullopt);
}

void StaticPeering::handle_link_down(LinkId link, Instant now) {
    unproven_links_.remove(link);
    if (!path_ || path_->link != link) return;
    end({peering::Ended::Cause::link_lost, fmt::format("{} closed the connection", path_->remote)}, now);
}

void StaticPeering::handle_notice(const Notice& notice, Instant now) {
    if (notice.peer != peer_->handle() || !keepalive_) return;
    if (notice.kind == Notice::Kind::moved) {
        unproven_links_.remove(notice.path.link);
        use_path(notice.path);
    }
    if (notice.kind == Notice::Kind::stale && probe_at_ == never) {
        probe_at_ = doubted_since_ = now;
        probes_ = 0;
    }
    const std::string who = notice.path.remote.to_string();
    if (notice.kind == Notice::Kind::framing_mismatch && !connected_ && config_->dials()) {
        return end({peering::Ended::Cause::restart, fmt::format("{}: {}", who, framing_mismatch_advice)}, now);
    }
    if (notice.kind == Notice::Kind::undecryptable) {
        log::limited(connected_ ? log::Level::detail : log::Level::warning, "{}: {}", who,
                     explain_static_packet(notice.bytes, *config_, wiring_.keys));
    } else {
        log_traffic_fault(notice, who);
    }
    // A peer that asks may be refusing our packets. One that hears us answers our greeting.
    if (config_->dials() && is_occ_notice(notice, OccType::options_request)) ++packets_before_start_;
    if (mtu_search_) mtu_search_->handle_notice(notice, now);
    if (!config_->dials() || notice.kind != Notice::Kind::first_packet) watch_for_peer(now);
    handle_occ(notice, now);
}

void StaticPeering::handle_occ(const Notice& notice, Instant now) {
    if (is_occ_notice(notice, OccType::exit)) {
        end({peering::Ended::Cause::restart, "the peer is leaving"}, now);
    } else if (is_occ_notice(notice, OccType::options_request)) {
        if (notice.bytes.size() == 1) renumber(now);  // a padded one measures the path, and is no sign of deafness
        const std::string options =
            options_string(*config_, notice.path.transport, config_->data.cipher, config_->data.framing) + '\0';
        peer_->send_message(occ_message(OccType::options_reply, bytes_of(options)), wiring_.transmitter, now);
    } else if (is_occ_notice(notice, OccType::options_reply)) {
        renumber_at_ = never;  // it hears us
        if (std::exchange(options_compared_, true)) return;
        const std::string_view options = cut(text_of(notice.bytes).substr(1), '\0').first;
        warn_of_differences(notice.path.remote.to_string(), options, *config_, peer_->options(), false);
    }
}

void StaticPeering::handle_network_change(Instant now) {
    peer_->send_message(ping_message, wiring_.transmitter, now);
    if (mtu_search_) mtu_search_->restart(now);
}

void StaticPeering::check_path(Instant now) {
    // Not every peer answers a greeting.
    if (!config_->dials() || !connected_ || !options_compared_) return;
    packets_before_check_ = peer_->stats().traffic.packets_in;
    greeting_interval_ = first_greeting_interval;
    greet(now);
}

bool StaticPeering::is_path_checked() const {
    if (!config_->dials()) return true;
    return connected_ && (!packets_before_check_ || peer_->stats().traffic.packets_in > *packets_before_check_);
}

void StaticPeering::watch_for_peer(Instant now) {
    if (connected_) {
        if (is_path_checked()) greet_at_ = never;
        if (now >= greet_at_) greet(now);
        if (mtu_search_) mtu_search_->handle_timeout(now, greet_at_ != never);
        return;
    }
    if (path_ && peer_->stats().traffic.packets_understood() > packets_before_start_) {
        connected_ = true;
        greet_at_ = give_up_at_ = never;
        mtu_search_.emplace(*peer_, nullptr, wiring_.transmitter, now);
        return events_.push(peering::Connected{config_, *path_, config_->data.cipher});
    }
    if (!path_) return;
    if (now >= give_up_at_) {
        return end({peering::Ended::Cause::no_answer, fmt::format("no answer from {}", path_->remote)}, now);
    }
    if (now >= greet_at_) {
        renumber(now);
        greet(now);
    }
}

void StaticPeering::greet(Instant now) {
    // Unlike a ping, this is answered.
    peer_->send_message(occ_message(OccType::options_request), wiring_.transmitter, now);
    greet_at_ = now + greeting_interval_;
    greeting_interval_ = std::min(2 * greeting_interval_, longest_greeting_interval);
}

/// A peer that does not hear us may know these ids from a run whose clock read the same. Their time never passes our
/// clock.
void StaticPeering::renumber(Instant now) {
    if (unix_time_at(now, wiring_.unix_time_at_boot) <= id_time_) return;
    ++id_time_;
    peer_->renumber();
}

/// Stale packets are a replay, or the peer has started anew with its clock set back. They are taken only
/// once the run that we know has failed to answer.
void StaticPeering::probe_old_run(Instant now) {
    probe_at_ = never;
    if (peer_->stats().last_received > doubted_since_) return;
    if (probes_++ == old_run_probes) {
        log::limited(log::Level::warning, "the peer seems to have restarted with an earlier clock; following it");
        return peer_->follow_earlier_clock();
    }
    peer_->send_message(occ_message(OccType::options_request), wiring_.transmitter, now);
    probe_at_ = now + old_run_probe_interval;
}

void StaticPeering::handle_timeout(Instant now) {
    if (now >= probe_at_) probe_old_run(now);
    if (now >= renumber_at_) {
        renumber_at_ = never;
        renumber(now);
    }
    if (keepalive_) watch_for_peer(now);
    if (!keepalive_) return;
    auto expiry = keepalive_->handle_timeout(*peer_, Instant{}, wiring_.transmitter, now);
    if (!expiry) return;
    if (!expiry->reconnect) send_exit_notice(*peer_, config_->link.exit_notify, wiring_.transmitter, now);
    end({expiry->reconnect ? peering::Ended::Cause::restart : peering::Ended::Cause::idle, std::move(expiry->reason)},
        now);
}

void StaticPeering::disconnect(Instant now) {
    send_exit_notice(*peer_, config_->link.exit_notify, wiring_.transmitter, now);
    stop();
    use_path(std::nullopt);
    if (!config_->dials()) start(std::nullopt, now);
}

Instant StaticPeering::next_timeout() const {
    return std::min({keepalive_ ? keepalive_->next_timeout() : never, mtu_search_ ? mtu_search_->next_timeout() : never,
                     greet_at_, probe_at_, give_up_at_, renumber_at_});
}

}  // namespace vpn
