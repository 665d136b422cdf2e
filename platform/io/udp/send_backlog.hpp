#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "core/base/time.hpp"

namespace vpn::platform {

/// Bounds in time what waits between a socket and the wire, for each peer. No size of send buffer can: one that feeds a
/// fast link, or has room for packets held up by a dead neighbour, is seconds of delay on a slow link. So once more is
/// waiting for a peer than was sent to it lately, which means that the oldest of it is stale, its new bulk is shed, and
/// its senders slow down.
///
/// The kernel tells only how much the whole socket holds. While that is much, some sends ask for a receipt, which comes
/// when the driver takes the packet and shows whose queue is moving. Without receipts, all of it may be any peer's.
/// Any thread may call it.
class SendBacklog {
public:
    /// "Lately" is between one and two of these.
    static constexpr Duration window = 8ms;
    /// Nothing is shed while the socket holds no more than this.
    static constexpr std::size_t slack = 48 << 10;
    /// This much may always wait for each peer.
    static constexpr std::size_t share = 16 << 10;
    /// A backlog that does not shrink for so long is not a queue, but lost or held for a dead neighbour.
    static constexpr Duration stuck_after = 100ms;
    static constexpr Duration stuck_lifetime = 10s;
    static constexpr std::size_t max_receipts_due = 1024;

    /// What the kernel knows. It is asked only when the answer matters.
    struct Gauges {
        std::function<std::size_t()> held;
        /// The kernel numbers from zero the sends that ask for one. Empty if none may ask.
        std::function<std::optional<std::uint32_t>()> next_receipt;
    };
    enum class Verdict : std::uint8_t { send, send_for_receipt, shed };

    explicit SendBacklog(Gauges gauges) : gauges_{std::move(gauges)} {}

    /// What to do with datagrams that the kernel will hold about `cost` bytes for.
    Verdict judge(std::uint64_t peer, std::size_t cost, Instant now);
    void collect_receipts();
    /// The kernel's numbering has begun again.
    void renumber();

private:
    /// One peer's part of the backlog.
    struct Queue {
        // Running totals of cost.
        std::uint64_t sent = 0;
        std::uint64_t asked_about = 0;
        std::uint64_t known_gone = 0;

        std::size_t at_most_waiting = 0;
        Instant window_end{};
        std::size_t sent_in_window = 0;
        std::size_t sent_in_last_window = 0;
        Instant shrank_at = never;  ///< while shedding: when it was last seen to move, and its size then
        std::size_t shrank_to = 0;
        std::size_t stuck = 0;
        Instant stuck_until{};

        void advance(Instant now);
        bool is_stuck(std::size_t size, Instant now);
    };
    struct Receipt {
        std::uint64_t peer = 0;
        std::uint64_t sent = 0;
    };

    void survey(Instant now);
    bool has_room(Queue& queue, Instant now);
    void take_receipts();

    Gauges gauges_;
    std::mutex mutex_;
    Instant next_survey_{};
    bool busy_ = false;  ///< otherwise no accounts are kept
    std::map<std::uint64_t, Queue> queues_;
    std::map<std::uint64_t, Receipt> receipts_due_;
    std::uint64_t next_number_ = 0;
};

}  // namespace vpn::platform
