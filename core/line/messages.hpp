#pragma once

#include <optional>
#include <variant>

#include "core/base/bytes.hpp"
#include "core/line/settings.hpp"

/// What two `vpn` ends send in place of an inner packet. docs/bad-lines.md has the bytes.
namespace vpn::line {

/// Starts every message. No IP packet, ping or OCC message starts so.
inline constexpr std::uint8_t marker = 0x1d;

inline constexpr std::size_t max_block = 64;
inline constexpr std::size_t max_repairs = 32;
/// Larger packets go unprotected, which bounds what either end keeps.
inline constexpr std::size_t max_source_size = 2048;
/// A symbol is a packet behind its length, padded with zeros to the longest in its block.
inline constexpr std::size_t symbol_prefix_size = 2;
/// How much longer a repair is than the longest packet that it protects.
inline constexpr std::size_t repair_overhead = 7 + symbol_prefix_size;

/// Running totals of the tunnel packets that have come in. They wrap.
struct Tally {
    std::uint32_t expected = 0;  ///< by their ids
    std::uint32_t received = 0;
    std::uint32_t gaps = 0;  ///< runs of skipped ids
    std::uint32_t bytes = 0;

    friend Tally operator-(const Tally& a, const Tally& b) {
        return {a.expected - b.expected, a.received - b.received, a.gaps - b.gaps, a.bytes - b.bytes};
    }
    friend Tally operator+(const Tally& a, const Tally& b) { return a - (Tally{} - b); }
    friend bool operator==(const Tally&, const Tally&) = default;
};

/// Microseconds on its sender's clock. They wrap, and the two ends' clocks are unrelated.
using Stamp = std::uint32_t;

/// The fate of the other end's latest report.
struct Echo {
    Stamp sent = 0;
    Stamp arrived = 0;
    Tally tally;  ///< when it arrived

    friend bool operator==(const Echo&, const Echo&) = default;
};

struct Report {
    Wish repair = Wish::unsaid;
    Wish shaping = Wish::unsaid;
    Stamp sent = 0;
    std::optional<Echo> echo;

    friend bool operator==(const Report&, const Report&) = default;
};

/// An inner packet that repairs will cover.
struct Source {
    std::uint32_t number = 0;
    Bytes packet;
};

/// One sum over the block of `count` sources that starts at number `first`.
struct Repair {
    std::uint32_t first = 0;
    std::uint8_t count = 0;
    std::uint8_t row = 0;
    Bytes symbol;
};

/// An Ethernet frame that happens to start with the marker.
struct Literal {
    Bytes frame;
};

using Message = std::variant<Report, Source, Repair, Literal>;

/// Nothing if it is cut short, out of bounds or of no known kind. The result points into `bytes`.
std::optional<Message> parse(Bytes bytes);
/// Replaces what is in `out`, and returns it.
Bytes serialize(const Message& message, Buffer& out);

}  // namespace vpn::line
