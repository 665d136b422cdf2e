#pragma once

#include "core/control/session.hpp"
#include "core/data/peer.hpp"

namespace vpn {

/// Finds how large a packet a UDP path takes, with or without ICMP, and fits TCP to that. A search goes in rounds of
/// padded probes, never larger than the kernel would send whole:
///   down until a size is answered -> up again until a size goes unanswered for several rounds
/// The way up tells a narrow path from a lossy one. On a sound path a search costs one probe and one round trip, so it
/// is repeated every few seconds while TCP flows.
class MtuSearch {
public:
    /// Probes go by the session or, with a static key, where it is null, in the data channel.
    /// Everything it is given must outlive it.
    MtuSearch(Peer& peer, Session* session, Transmitter& transmitter, Instant now);

    /// For what may be another path, and a wider one.
    void restart(Instant now);
    void handle_notice(const Notice& notice, Instant now);
    /// Call it after each packet and notice too, once the session is flushed. The search waits while `others_ask`
    /// the peer something, since their answers look like its own.
    void handle_timeout(Instant now, bool others_ask = false);
    [[nodiscard]] Instant next_timeout() const { return running() ? round_ends_ : recheck_at_; }
    [[nodiscard]] bool running() const { return size_ != 0; }

private:
    void start(Instant now);
    void heed_route(Instant now);
    void send_round(Instant now);
    void judge_round(bool answered, Instant now);
    void finish(Instant now);
    [[nodiscard]] std::uint64_t answers() const { return session_ != nullptr ? session_->bare_acks() : replies_; }

    Peer& peer_;
    Session* session_;
    Transmitter& transmitter_;
    std::uint64_t replies_ = 0;  ///< in the data channel

    // Sizes are of outer IP packets.
    std::size_t found_;
    Instant widen_at_{};  ///< until then, nothing larger than `found_` is tried
    Instant recheck_at_ = never;

    // Of the search under way.
    std::size_t size_ = 0;
    std::size_t ceiling_ = 0;
    std::size_t proved_ = 0;
    int misses_ = 0;
    Instant round_ends_ = never;
    std::optional<std::uint64_t> answers_before_round_;
};

}  // namespace vpn
