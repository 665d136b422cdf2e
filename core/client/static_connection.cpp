#include "core/client/static_connection.hpp"

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "core/client/patience.hpp"
#include "core/control/mismatch.hpp"
#include "core/data/switchboard.hpp"
#include "core/peering/options_string.hpp"
#include "core/peering/terms.hpp"

namespace vpn {
namespace {

constexpr Duration first_greeting_interval = 100ms;
constexpr Duration longest_greeting_interval = 2s;
constexpr std::size_t max_unproven_links = 64;

}  // namespace

StaticConnection::StaticConnection(const Parts& parts, Instant now)
    : parts_{parts}, config_{std::make_shared<const Config>(parts.config)} {
    install_peer(now);
    if (config_->dials()) {
        entry_ = 0;
    } else {
        start(std::nullopt, now);
    }
}

StaticConnection::~StaticConnection() {
    parts_.switchboard.remove_peer(*peer_);
}

void StaticConnection::install_peer(Instant now) {
    UnixTime start_time = unix_time_at(now, parts_.unix_time_at_boot);
    if (peer_) {
        // Packet ids begin again, so the time in them must be later than the last, which may have been renumbered.
        start_time = std::max(start_time, peer_->options().start_time + 2);
        parts_.switchboard.remove_peer(*peer_);
    }
    peer_ = parts_.switchboard.add_peer(peer_options_for(*config_, {.cipher = config_->data.cipher}, start_time));
    const KeyDirection direction = config_->data.secret_direction;
    peer_->install_key(0, *parts_.keys.static_key, send_slot(direction), receive_slot(direction));
    peer_->send_with(0);
    renumber_at_ = Instant{Seconds{start_time + 1 - parts_.unix_time_at_boot}};
    parts_.switchboard.set_default_peer(peer_);
}

void StaticConnection::use_path(const std::optional<Path>& path) {
    if (path_ && !(path && path->link == path_->link)) events_.push(connection::LinkUnused{path_->link});
    path_ = path;
    peer_->set_path(path);
}

void StaticConnection::start(const std::optional<Path>& path, Instant now) {
    stop();
    use_path(path);
    keepalive_.emplace(config_->liveness, now);
    packets_before_start_ = peer_->stats().traffic.packets_understood();
    if (!config_->dials()) return;
    greeting_interval_ = first_greeting_interval;
    greet_at_ = now;
    advise_at_ = now + silence_before_advice;
    give_up_at_ = now + connect_timeout(parts_.config, entry_);
}

void StaticConnection::stop() {
    connected_ = false;
    keepalive_.reset();
    greet_at_ = advise_at_ = give_up_at_ = never;
}

void StaticConnection::end(connection::Ended ended, Instant now) {
    stop();
    // Over UDP a listener goes on sending to where the peer was last, in case it is still there.
    if (config_->dials() || (path_ && path_->transport == Transport::tcp)) use_path(std::nullopt);
    events_.push(std::move(ended));
    if (!config_->dials()) start(path_, now);
}

void StaticConnection::handle_dialled(const Path& path, std::size_t entry, Instant now) {
    if (std::exchange(entry_, entry) != entry) {
        config_ = std::make_shared<const Config>(select_connection(parts_.config, entry));
        install_peer(now);
    }
    start(path, now);
    handle_timeout(now);
}

void StaticConnection::handle_accepted(const Path& path, Instant now) {
    unproven_links_.push_back(path.link);
    if (unproven_links_.size() > max_unproven_links) {
        events_.push(connection::LinkUnused{unproven_links_.front()});
        unproven_links_.pop_front();
    }
    // OpenVPN may have nothing to say until it is asked. The answer is what makes this link the tunnel's.
    if (path_) return;
    peer_->set_path(path);
    peer_->send_message(occ_message(OccType::options_request), parts_.transmitter, now);
    peer_->set_path(std::nullopt);
}

void StaticConnection::handle_link_down(LinkId link, Instant now) {
    unproven_links_.remove(link);
    if (!path_ || path_->link != link) return;
    end({connection::Ended::Cause::link_lost, fmt::format("{} closed the connection", path_->remote)}, now);
}

void StaticConnection::handle_notice(const Notice& notice, Instant now) {
    if (notice.peer != peer_->handle() || !keepalive_) return;
    if (notice.kind == Notice::Kind::moved) {
        unproven_links_.remove(notice.path.link);
        use_path(notice.path);
    }
    const std::string who = notice.path.remote.to_string();
    if (notice.kind == Notice::Kind::framing_mismatch && !connected_ && config_->dials()) {
        return end({connection::Ended::Cause::restart, fmt::format("{}: {}", who, framing_mismatch_advice)}, now);
    }
    if (notice.kind == Notice::Kind::undecryptable) {
        log::limited(connected_ ? log::Level::detail : log::Level::warning, "{}: {}", who,
                     explain_static_packet(notice.bytes, *config_, parts_.keys));
    } else {
        log_traffic_fault(notice, who);
    }
    watch_for_peer(now);
    handle_occ(notice, now);
}

void StaticConnection::handle_occ(const Notice& notice, Instant now) {
    if (is_occ_notice(notice, OccType::exit)) {
        end({connection::Ended::Cause::restart, "the peer is leaving"}, now);
    } else if (is_occ_notice(notice, OccType::options_request)) {
        const std::string options =
            options_string(*config_, notice.path.transport, config_->data.cipher, config_->data.framing) + '\0';
        peer_->send_message(occ_message(OccType::options_reply, bytes_of(options)), parts_.transmitter, now);
    } else if (is_occ_notice(notice, OccType::options_reply)) {
        renumber_at_ = never;  // it hears us
        const std::string_view options = cut(text_of(notice.bytes).substr(1), '\0').first;
        warn_of_differences(notice.path.remote.to_string(), options, *config_, peer_->options(), false);
    }
}

void StaticConnection::handle_network_change(Instant now) {
    peer_->send_message(ping_message, parts_.transmitter, now);
}

void StaticConnection::watch_for_peer(Instant now) {
    if (connected_) return;
    if (path_ && peer_->stats().traffic.packets_understood() > packets_before_start_) {
        connected_ = true;
        greet_at_ = advise_at_ = give_up_at_ = never;
        return events_.push(connection::Connected{config_, *path_, config_->data.cipher});
    }
    if (!path_) return;
    if (now >= give_up_at_) {
        return end({connection::Ended::Cause::no_answer, fmt::format("no answer from {}", path_->remote)}, now);
    }
    if (now >= advise_at_) {
        advise_at_ = never;
        events_.push(connection::NoAnswer{*path_});
    }
    if (now >= greet_at_) {
        // Unlike a ping, this is answered.
        peer_->send_message(occ_message(OccType::options_request), parts_.transmitter, now);
        greet_at_ = now + greeting_interval_;
        greeting_interval_ = std::min(2 * greeting_interval_, longest_greeting_interval);
    }
}

void StaticConnection::handle_timeout(Instant now) {
    if (now >= renumber_at_) {
        renumber_at_ = never;
        peer_->renumber();
    }
    if (keepalive_) watch_for_peer(now);
    if (!keepalive_) return;
    auto expiry = keepalive_->handle_timeout(*peer_, Instant{}, parts_.transmitter, now);
    if (!expiry) return;
    if (!expiry->reconnect) send_exit_notice(*peer_, config_->link.exit_notify, parts_.transmitter, now);
    end({expiry->reconnect ? connection::Ended::Cause::restart : connection::Ended::Cause::idle,
         std::move(expiry->reason)},
        now);
}

void StaticConnection::disconnect(Instant now) {
    send_exit_notice(*peer_, config_->link.exit_notify, parts_.transmitter, now);
    stop();
    use_path(std::nullopt);
    if (!config_->dials()) start(std::nullopt, now);
}

Instant StaticConnection::next_timeout() const {
    return std::min(
        {keepalive_ ? keepalive_->next_timeout() : never, greet_at_, advise_at_, give_up_at_, renumber_at_});
}

}  // namespace vpn
