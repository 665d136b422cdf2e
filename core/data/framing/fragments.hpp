#pragma once

#include <optional>

#include "core/base/bytes.hpp"
#include "core/base/time.hpp"

/// Under `fragment`, each payload starts with a word that says which piece of which packet it is.
namespace vpn {

inline constexpr std::size_t fragment_word_size = 4;
inline constexpr std::size_t max_fragment_pieces = 32;
inline constexpr std::uint32_t whole_packet_word = 0;

/// How to cut a packet into pieces of nearly equal size.
struct FragmentPlan {
    Bytes packet;
    std::size_t piece_size = 0;
    std::uint8_t number = 0;

    /// For a packet larger than `largest_piece`. Nothing if it would take too many.
    static std::optional<FragmentPlan> make(Bytes packet, std::size_t largest_piece, std::uint8_t number);

    [[nodiscard]] std::size_t pieces() const { return (packet.size() + piece_size - 1) / piece_size; }
    [[nodiscard]] std::uint32_t word(std::size_t index) const;
    [[nodiscard]] Bytes piece(std::size_t index) const;
};

/// Joins one peer's pieces, holding a few unfinished packets of bounded size.
class Reassembler {
public:
    explicit Reassembler(std::size_t largest_packet) : largest_packet_{largest_packet} {}

    /// Takes a payload with its word. Gives the packet if it is now whole, an empty span if more is to come, and
    /// nothing if the payload is malformed. A joined packet lasts until the next call.
    std::optional<MutableBytes> add(MutableBytes payload, Instant now);

private:
    static constexpr std::size_t slots = 8;
    static constexpr Duration lifetime = 10s;

    struct Unfinished {
        Buffer bytes;
        Instant started{};
        std::uint8_t number = 0;
        std::size_t piece_size = 0;
        std::uint32_t arrived = 0;  ///< a bit for each piece
        std::uint32_t needed = 0;   ///< likewise, once the last piece has come
        std::size_t size = 0;
    };

    Unfinished& slot_for(std::uint8_t number, std::size_t piece_size, Instant now);

    std::size_t largest_packet_;
    std::vector<Unfinished> unfinished_;
};

}  // namespace vpn
