#include "core/data/framing/fragments.hpp"

namespace vpn {
namespace {

enum FragmentType : std::uint8_t { fragment_whole = 0, fragment_piece = 1, fragment_last = 2 };

constexpr std::uint32_t fragment_type_mask = 3;
constexpr int fragment_number_shift = 2, fragment_index_shift = 10, fragment_size_shift = 15;
constexpr std::size_t fragment_size_unit = 4, max_fragment_units = 0x3fff;

}  // namespace

std::optional<FragmentPlan> FragmentPlan::make(Bytes packet, std::size_t largest_piece, std::uint8_t number) {
    const std::size_t units = (packet.size() + fragment_size_unit - 1) / fragment_size_unit;
    const std::size_t most_units = std::min(largest_piece / fragment_size_unit, max_fragment_units);
    if (units == 0 || units > most_units * max_fragment_pieces) return std::nullopt;
    const std::size_t pieces = (units + most_units - 1) / most_units;
    return FragmentPlan{packet, (units + pieces - 1) / pieces * fragment_size_unit, number};
}

std::uint32_t FragmentPlan::word(std::size_t index) const {
    const std::size_t place = std::size_t{number} << fragment_number_shift | index << fragment_index_shift;
    if (index + 1 < pieces()) return static_cast<std::uint32_t>(place | fragment_piece);
    return static_cast<std::uint32_t>(place | fragment_last | piece_size / fragment_size_unit << fragment_size_shift);
}

Bytes FragmentPlan::piece(std::size_t index) const {
    const Bytes rest = packet.subspan(index * piece_size);
    return rest.first(std::min(rest.size(), piece_size));
}

Reassembler::Unfinished& Reassembler::slot_for(std::uint8_t number, std::size_t piece_size, Instant now) {
    unfinished_.resize(slots);
    Unfinished& slot = unfinished_[number % slots];
    if (slot.arrived == 0 || slot.number != number || slot.piece_size != piece_size || now - slot.started >= lifetime) {
        slot = {.bytes = std::move(slot.bytes), .started = now, .number = number, .piece_size = piece_size};
        slot.bytes.resize(largest_packet_);
    }
    return slot;
}

std::optional<MutableBytes> Reassembler::add(MutableBytes payload, Instant now) {
    if (payload.size() <= fragment_word_size) return std::nullopt;
    const std::uint32_t word = load32(payload.data());
    const MutableBytes piece = payload.subspan(fragment_word_size);
    if (word == whole_packet_word) return piece;

    const std::uint32_t type = word & fragment_type_mask;
    if (type != fragment_piece && type != fragment_last) return std::nullopt;
    const std::size_t index = (word >> fragment_index_shift) % max_fragment_pieces;
    const std::size_t piece_size =
        type == fragment_last ? (word >> fragment_size_shift & max_fragment_units) * fragment_size_unit : piece.size();
    const std::size_t offset = index * piece_size;
    if (piece_size % fragment_size_unit != 0 || piece.size() > piece_size) return std::nullopt;
    if (offset + piece.size() > largest_packet_) return std::nullopt;

    Unfinished& packet = slot_for(static_cast<std::uint8_t>(word >> fragment_number_shift), piece_size, now);
    const std::uint32_t bit = std::uint32_t{1} << index;
    // A second last piece could leave a gap, and old bytes in it.
    if ((packet.arrived & bit) != 0 || (type == fragment_last && packet.needed != 0)) return std::nullopt;
    std::copy(piece.begin(), piece.end(), &packet.bytes[offset]);
    packet.arrived |= bit;
    if (type == fragment_last) {
        packet.needed = bit | (bit - 1);
        packet.size = offset + piece.size();
    }
    if (packet.arrived != packet.needed) return MutableBytes{};
    packet.arrived = 0;
    return MutableBytes{packet.bytes}.first(packet.size);
}

}  // namespace vpn
