#pragma once

#include <list>
#include <map>
#include <optional>
#include <vector>

#include "core/base/time.hpp"
#include "core/control/packet.hpp"

namespace vpn {

/// How long to wait for an ack, from measured round trips (RFC 6298, with a gentler back-off).
class RetransmitTimer {
public:
    /// `floor` is the shortest wait, and `initial` the wait until a round trip has been measured.
    RetransmitTimer(Duration initial, Duration floor) : initial_{initial}, floor_{floor} {}

    void add_sample(Duration round_trip);
    /// The wait after a message has been sent that many times.
    [[nodiscard]] Duration wait(int sends = 1) const;
    [[nodiscard]] std::optional<Duration> round_trip() const { return smoothed_; }

private:
    Duration initial_;
    Duration floor_;
    std::optional<Duration> smoothed_;
    Duration variation_{};
};

/// The messages of one key id that the peer has yet to acknowledge.
class ReliableSender {
public:
    static constexpr MessageId window = 6;

    struct Message {
        MessageId id;
        Opcode opcode;
        Buffer payload;
        int sends = 0;
        Instant last_sent{};
    };

    void queue(Opcode opcode, Bytes payload);
    /// For a reset that was sent with no state kept.
    void skip_reset() { next_id_ = 1; }
    void acknowledge(MessageId id, RetransmitTimer& timer, Instant now);
    /// A message to send or repeat now, marked as sent; null if there is none.
    const Message* take_due(const RetransmitTimer& timer, Instant now);
    [[nodiscard]] Instant next_due(const RetransmitTimer& timer) const;

    [[nodiscard]] MessageId next_id() const { return next_id_; }
    [[nodiscard]] std::size_t backlog() const { return unacknowledged_.size(); }
    [[nodiscard]] bool awaits_ack(MessageId id) const;

private:
    [[nodiscard]] bool in_window(const Message& message) const {
        return message.id - unacknowledged_.front().id < window;
    }

    std::list<Message> unacknowledged_;
    MessageId next_id_ = 0;
};

/// Puts the messages of one key id back in order, and remembers which to acknowledge.
class ReliableReceiver {
public:
    static constexpr MessageId window = 12;
    /// The protocol allows eight, but some servers take no more than four.
    static constexpr std::size_t acks_per_packet = 4;

    /// A message beyond the window is dropped unacknowledged; a repeat is acknowledged again.
    void receive(MessageId id, Buffer payload);
    /// Takes the reset with this id as received, and the peer's messages as going on from there.
    void skip_reset(MessageId id);
    std::optional<Buffer> take_next();

    [[nodiscard]] bool owes_ack() const { return !owed_.empty(); }
    /// The acks owed, with spare places filled by recent ones in case those were lost.
    std::vector<MessageId> take_acks();

private:
    std::map<MessageId, Buffer> early_;
    MessageId next_id_ = 0;
    std::vector<MessageId> owed_;
    std::vector<MessageId> recent_;
};

}  // namespace vpn
