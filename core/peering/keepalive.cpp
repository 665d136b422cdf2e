#include "core/peering/keepalive.hpp"

#include "core/base/format.hpp"

namespace vpn {
namespace {

/// Deadlines fall on a grid, so that thousands of idle clients share a few wake-ups a second.
Instant on_keepalive_grid(Instant deadline) {
    using Step = std::chrono::duration<std::int64_t, std::ratio<1, 4>>;
    return deadline == never ? never : Instant{std::chrono::ceil<Step>(deadline.time_since_epoch())};
}

}  // namespace

Keepalive::Keepalive(const LivenessConfig& config, Instant now)
    : config_{config}, started_{now}, last_ping_{now}, last_active_{now}, next_check_{now} {}

void Keepalive::set_limits(const LivenessConfig& config, Instant now) {
    config_.inactive = config.inactive;
    config_.inactive_bytes = config.inactive_bytes;
    config_.session_timeout = config.session_timeout;
    next_check_ = now;
}

void Keepalive::reconfigure(const LivenessConfig& config, Instant now) {
    config_ = config;
    next_check_ = now;
}

std::optional<Keepalive::Expiry> Keepalive::handle_timeout(Peer& peer, Instant last_control, Transmitter& transmitter,
                                                           Instant now) {
    if (now < next_check_) return std::nullopt;
    const PeerStats stats = peer.stats();

    const bool timer_runs = !config_.timer_needs_peer || peer.path();
    const Instant heard = timer_runs ? std::max({started_, stats.last_received, last_control}) : now;
    const Instant silence_limit = deadline_after(heard, config_.ping_timeout);
    if (now >= silence_limit) {
        return Expiry{!config_.exit_on_ping_timeout,
                      fmt::format("nothing heard for {} s ({})", config_.ping_timeout.count(),
                                  config_.exit_on_ping_timeout ? "ping-exit" : "ping-restart")};
    }

    const std::uint64_t bytes = stats.traffic.inner_bytes_in + stats.traffic.inner_bytes_out;
    if (bytes - bytes_when_active_ > config_.inactive_bytes) {
        bytes_when_active_ = bytes;
        last_active_ = stats.last_traffic;
    }
    const Instant idle_limit = deadline_after(last_active_, config_.inactive);
    if (now >= idle_limit) return Expiry{false, fmt::format("idle for {} s (inactive)", config_.inactive.count())};
    const Instant age_limit = deadline_after(started_, config_.session_timeout);
    if (now >= age_limit) return Expiry{false, "the session has lasted as long as it may (session-timeout)"};

    last_ping_ = std::max(last_ping_, stats.last_sent);
    if (now >= deadline_after(last_ping_, config_.ping)) {
        peer.send_message(ping_message, transmitter, now);
        last_ping_ = now;
    }
    next_check_ =
        on_keepalive_grid(std::min({silence_limit, idle_limit, age_limit, deadline_after(last_ping_, config_.ping)}));
    return std::nullopt;
}

void send_exit_notice(Peer& peer, int copies, Transmitter& transmitter, Instant now) {
    for (int i = 0; i < copies; ++i) peer.send_message(occ_message(OccType::exit), transmitter, now);
}

bool is_occ_notice(const Notice& notice, OccType type) {
    return notice.kind == Notice::Kind::occ_message && !notice.bytes.empty() &&
           notice.bytes.front() == static_cast<std::uint8_t>(type);
}

}  // namespace vpn
