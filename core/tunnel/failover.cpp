#include "core/tunnel/failover.hpp"

#include <algorithm>
#include <numeric>

#include "crypto/random.hpp"

namespace vpn {
namespace {

constexpr int pauses_before_backoff = 5;
constexpr int max_backoff_doublings = 16;
/// Keeps `connect-retry 0` from spinning on a closed port.
constexpr Duration shortest_dial_pause = 100ms;

}  // namespace

Failover::Failover(std::span<const ConnectionConfig> connections, const DialConfig& config)
    : connections_{connections}, config_{config}, order_(connections.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    for (std::size_t left = order_.size(); config.shuffle && left > 1; --left) {
        std::swap(order_[left - 1], order_[crypto::random_below(static_cast<std::uint32_t>(left))]);
    }
}

std::optional<IpAddress> Failover::choose(std::span<const IpAddress> known) {
    const ConnectionConfig& connection = connections_[entry()];
    // The family of a remote says nothing about its proxy's.
    const std::optional<Family> family = connection.proxy ? std::nullopt : connection.family;
    known_.clear();
    std::ranges::copy_if(known, std::back_inserter(known_),
                         [&](const IpAddress& address) { return !family || address.family == *family; });

    const bool pinned = current_has_worked_ && config_.persist_remote_ip;
    if (!current_ || (!pinned && std::ranges::count(known_, *current_) == 0)) current_ = first_untried();
    return current_;
}

std::optional<IpAddress> Failover::first_untried() const {
    std::optional<IpAddress> first;
    for (const IpAddress& address : known_) {
        if (std::ranges::count(tried_, address) > 0) continue;
        // When one family is broken on this network, all its addresses are.
        if (tried_.empty() || address.family != tried_.back().family) return address;
        if (!first) first = address;
    }
    return first;
}

std::optional<Duration> Failover::advance(Advance how) {
    if (how == Advance::same_address) return next_pause();

    if (current_) tried_.push_back(*current_);
    forget_address();
    if (how == Advance::next_address && first_untried()) return Duration::zero();

    tried_.clear();
    position_ = (position_ + 1) % order_.size();
    if (++failed_remotes_ < order_.size()) return Duration::zero();

    failed_remotes_ = 0;
    if (++failed_rounds_ >= config_.max_attempts && config_.max_attempts > 0) return std::nullopt;
    return next_pause();
}

void Failover::skip(std::size_t entries) {
    const std::size_t next = (entry() + entries % order_.size()) % order_.size();
    position_ = static_cast<std::size_t>(std::ranges::find(order_, next) - order_.begin());
    tried_.clear();
    forget_address();
}

void Failover::forget_address() {
    current_.reset();
    current_has_worked_ = false;
}

Duration Failover::next_pause() {
    const ConnectionConfig& connection = connections_[entry()];
    const Duration first = std::max<Duration>(connection.retry_delay, shortest_dial_pause);
    pauses_ = std::min(pauses_ + 1, pauses_before_backoff + max_backoff_doublings);
    const Duration longest = std::max<Duration>(first, connection.max_retry_delay);
    Duration pause = first;
    for (int count = pauses_before_backoff; count < pauses_ && pause < longest; ++count) pause *= 2;
    return std::min(pause, longest);
}

void Failover::return_to(std::size_t entry, const IpAddress& address) {
    position_ = static_cast<std::size_t>(std::ranges::find(order_, entry) - order_.begin());
    current_ = address;
}

void Failover::succeeded(std::size_t entry, const IpAddress& address) {
    return_to(entry, address);
    current_has_worked_ = true;
    tried_.clear();
    failed_remotes_ = 0;
    failed_rounds_ = 0;
    pauses_ = 0;
}

}  // namespace vpn
