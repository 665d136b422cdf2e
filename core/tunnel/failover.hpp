#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/config/model/link.hpp"
#include "core/peering/peering.hpp"

namespace vpn {

/// Decides where to dial next, and when. A round tries every address of every remote without a pause; between rounds
/// the pause is that of `connect-retry`, doubling after the first few.
class Failover {
public:
    /// Under remote-random the remotes are shuffled once. The connections must outlive this.
    Failover(std::span<const ConnectionConfig> connections, const DialConfig& config);

    /// The index of the connection to dial.
    [[nodiscard]] std::size_t entry() const { return order_[position_]; }
    /// Chooses among the addresses that its host is now known by, alternating between the families.
    /// Nothing if none suits it; then advance().
    std::optional<IpAddress> choose(std::span<const IpAddress> known);
    /// The attempt failed. Returns the pause before the next, or nothing once `connect-retry-max` is used up.
    std::optional<Duration> advance(Advance how);
    /// Moves on in the order of the configuration, which is the one that a front end sees. It counts as no failure.
    void skip(std::size_t entries);
    /// The connection's host has changed.
    void forget_address();
    /// This address works: it is tried first from now on, and the counts start afresh.
    void succeeded(std::size_t entry, const IpAddress& address);
    /// The same, but it has only answered, so the counts stay.
    void return_to(std::size_t entry, const IpAddress& address);
    /// Earlier failures say nothing about a new network.
    void forget_backoff() { pauses_ = 0; }

    [[nodiscard]] bool has_alternative() const { return order_.size() > 1 || known_.size() > 1; }
    /// How often every remote has failed since the last success.
    [[nodiscard]] int failed_rounds() const { return failed_rounds_; }

private:
    [[nodiscard]] std::optional<IpAddress> first_untried() const;
    Duration next_pause();

    std::span<const ConnectionConfig> connections_;
    DialConfig config_;
    std::vector<std::size_t> order_;
    std::size_t position_ = 0;
    std::size_t failed_remotes_ = 0;  ///< in this round
    int failed_rounds_ = 0;
    int pauses_ = 0;
    std::vector<IpAddress> known_;
    std::vector<IpAddress> tried_;
    std::optional<IpAddress> current_;
    bool current_has_worked_ = false;
};

}  // namespace vpn
