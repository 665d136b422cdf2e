#pragma once

#include <functional>
#include <limits>
#include <list>
#include <map>

#include "core/line/messages.hpp"
#include "core/line/redundancy.hpp"

/// Loss repair. Packets leave at once, numbered. A block of them closes when it is full or a few milliseconds old, and
/// is followed by its repairs. Nothing is ever asked for again, so nothing waits for a round trip.
namespace vpn::line {

class BlockWriter {
public:
    /// Joins the open block, or opens one.
    Source add(Bytes packet, const Redundancy& redundancy, Instant now);
    [[nodiscard]] bool is_open() const { return !symbols_.empty(); }
    [[nodiscard]] Instant closes_at() const { return closes_at_; }
    void close(const std::function<void(const Repair&)>& send);

private:
    std::uint32_t next_number_ = 0;
    std::vector<Buffer> symbols_;
    Redundancy redundancy_;
    Instant closes_at_ = never;
};

/// Passes each packet on once, and in order unless a gap outlasts the patience of a packet behind it.
class BlockReader {
public:
    /// How many of the latest packets are remembered. One that comes later still is dropped.
    static constexpr std::uint32_t window = 4 * max_block;
    /// Repairs that are not yet enough are kept for this many blocks.
    static constexpr std::size_t max_unsolved = 4;

    /// Both return how many packets were recovered.
    std::size_t add(const Source& source, Instant wait_until, std::vector<Buffer>& out);
    std::size_t add(const Repair& repair, Instant wait_until, std::vector<Buffer>& out);
    void handle_timeout(Instant now, std::vector<Buffer>& out);
    [[nodiscard]] Instant next_timeout() const { return waiting_.empty() ? forget_at_ : waiting_.front().until; }
    /// At most.
    [[nodiscard]] std::size_t memory() const {
        return (symbols_.size() + unsolved_.size() * max_repairs) * max_source_size;
    }

private:
    /// Numbers as they would be if they did not wrap.
    using Position = std::int64_t;
    struct Block {
        std::size_t count = 0;
        std::map<std::uint8_t, Buffer> repairs;
    };
    struct Waiting {
        Position position;
        Instant until;
    };

    /// A number far ahead makes a new start, so that no peer can drive positions to overflow.
    Position place(std::uint32_t number, std::vector<Buffer>& out);
    bool keep(Position position, Buffer symbol, Instant wait_until, std::vector<Buffer>& out);
    std::size_t solve(Position first, Instant wait_until, std::vector<Buffer>& out);
    /// Gives up on the gaps before `position`, and passes on all that then follows in order.
    void release(Position position, std::vector<Buffer>& out);

    std::map<Position, Buffer> symbols_;
    std::map<Position, Block> unsolved_;
    std::list<Waiting> waiting_;  ///< in the order that they came
    Position next_ = 0;           ///< to pass on
    Position oldest_ = 0;         ///< that may still be taken
    /// Blocks do not overlap, so a peer cannot have the same packets summed again and again.
    Position decoded_until_ = std::numeric_limits<Position>::min();
    Instant forget_at_ = never;
};

}  // namespace vpn::line
