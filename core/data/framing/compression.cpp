#include "core/data/framing/compression.hpp"

#include <lz4.h>

#include <cstring>

#include "core/data/framing/fragments.hpp"
#include "core/data/framing/lzo.hpp"
#include "core/data/keys/key_policy.hpp"
#include "core/line/messages.hpp"
#include "core/packet/headers.hpp"

namespace vpn {
namespace {

constexpr std::uint8_t marker_plain = 0xfa, marker_plain_swapped = 0xfb, marker_lzo = 0x66, marker_lz4 = 0x69;
constexpr std::uint8_t marker_v2 = 0x50, v2_plain = 0, v2_lz4 = 1;
constexpr std::size_t smallest_worth_compressing = 100;

/// Gives up, and is empty, if the result does not fit.
Bytes lz4_compress(Bytes packet, MutableBytes out) {
    const int size = LZ4_compress_default(text_of(packet).data(), reinterpret_cast<char*>(out.data()),
                                          static_cast<int>(packet.size()), static_cast<int>(out.size()));
    return out.first(static_cast<std::size_t>(std::max(size, 0)));
}

std::optional<MutableBytes> lz4_decompress(Bytes block, MutableBytes out) {
    const int size = LZ4_decompress_safe(text_of(block).data(), reinterpret_cast<char*>(out.data()),
                                         static_cast<int>(block.size()), static_cast<int>(out.size()));
    if (size < 0) return std::nullopt;
    return out.first(static_cast<std::size_t>(size));
}

/// The marker takes the place of the first byte, which moves to the end.
std::size_t swap_marker_in(MutableBytes room, std::size_t size, std::uint8_t marker) {
    room[size] = std::exchange(room[0], marker);
    return size + 1;
}

MutableBytes swap_marker_out(MutableBytes payload) {
    payload[0] = payload.back();
    return payload.first(payload.size() - 1);
}

std::size_t frame_uncompressed(Framing framing, MutableBytes room, std::size_t size) {
    switch (framing) {
        case Framing::lzo_stub:
        case Framing::lzo: room[0] = marker_plain; return size + 1;
        case Framing::stub:
        case Framing::lz4: return swap_marker_in(room, size, marker_plain_swapped);
        case Framing::stub_v2:
        case Framing::lz4_v2:
            if (room[0] != marker_v2) return size;
            std::memmove(&room[2], room.data(), size);
            room[1] = v2_plain;
            return size + 2;
        case Framing::none: break;
    }
    return size;
}

std::size_t room_left(std::size_t room, std::size_t taken) {
    return room > taken ? room - taken : 0;
}

std::size_t data_header_size(const PeerOptions& options) {
    if (options.format == WireFormat::static_key) return 0;
    return options.peer_id ? data_v2_header_size : data_v1_header_size;
}

}  // namespace

MutableBytes Compressor::scratch(std::size_t size) {
    if (scratch_.size() < size) scratch_.resize(size);
    return MutableBytes{scratch_}.first(size);
}

std::size_t Compressor::frame(Framing framing, bool compress, MutableBytes room) {
    const std::size_t size = room.size() - max_framing_size;
    if (compress && size >= smallest_worth_compressing) {
        const std::size_t framed = frame_compressed(framing, room.subspan(framing_headroom(framing), size), room);
        if (framed != 0) return framed;
    }
    return frame_uncompressed(framing, room, size);
}

std::size_t Compressor::frame_compressed(Framing framing, Bytes packet, MutableBytes room) {
    const std::size_t largest_gainful = packet.size() - max_framing_size - 1;
    Bytes block;
    if (framing == Framing::lzo) {
        block = lzo_compress(packet, scratch(lzo_worst_size(packet.size())), dictionary_);
    } else if (framing == Framing::lz4 || framing == Framing::lz4_v2) {
        block = lz4_compress(packet, scratch(largest_gainful));
    }
    if (block.empty() || block.size() > largest_gainful) return 0;

    const std::size_t start = framing == Framing::lz4_v2 ? 2 : framing_headroom(framing);
    room[0] = framing == Framing::lzo ? marker_lzo : marker_v2;
    room[1] = v2_lz4;
    std::copy(block.begin(), block.end(), &room[start]);
    return framing == Framing::lz4 ? swap_marker_in(room, block.size(), marker_lz4) : start + block.size();
}

std::optional<MutableBytes> Compressor::unframe(Framing framing, MutableBytes payload, std::size_t limit) {
    if (framing == Framing::none) return payload;
    if (payload.size() < 2) return std::nullopt;
    const std::uint8_t marker = payload[0];
    if (framing == Framing::lzo_stub || framing == Framing::lzo) {
        if (marker == marker_plain) return payload.subspan(1);
        if (marker == marker_lzo && framing == Framing::lzo) return lzo_decompress(payload.subspan(1), scratch(limit));
    } else if (framing == Framing::stub || framing == Framing::lz4) {
        if (marker == marker_plain_swapped) return swap_marker_out(payload);
        if (marker == marker_lz4 && framing == Framing::lz4)
            return lz4_decompress(swap_marker_out(payload), scratch(limit));
    } else {
        if (marker != marker_v2) return payload;
        if (payload[1] == v2_plain) return payload.subspan(2);
        if (payload[1] == v2_lz4 && framing == Framing::lz4_v2)
            return lz4_decompress(payload.subspan(2), scratch(limit));
    }
    return std::nullopt;
}

Envelope::Envelope(const PeerOptions& options, const crypto::Suite& suite)
    : header_size{data_header_size(options)},
      layout{crypto::layout_of(suite)},
      fragment_size{options.fragment.bytes != 0 ? fragment_word_size : 0},
      framing_size{vpn::framing_size(options.framing)},
      repair_size{options.line_reports && options.line.repair != Wish::off ? line::repair_overhead : 0} {}

std::size_t Envelope::largest_payload(std::size_t tunnel_packet_size) const {
    return layout.largest_payload(room_left(tunnel_packet_size, header_size));
}

std::size_t Envelope::largest_payload(SizeLimit limit, const Path& path) const {
    if (limit.of == SizeLimit::Of::inner_packet) return limit.bytes + fragment_size + framing_size + repair_size;
    const bool over_tcp = path.transport == Transport::tcp;
    std::size_t outside = over_tcp ? tcp_prefix_size : 0;
    if (limit.of == SizeLimit::Of::outer_packet) {
        outside += path.remote.address.is_v4() ? ipv4::header_size : ipv6::header_size;
        outside += over_tcp ? tcp::header_size : udp::header_size;
    }
    return largest_payload(room_left(limit.bytes, outside));
}

std::size_t Envelope::inner_size(std::size_t payload_size) const {
    return room_left(payload_size, fragment_size + framing_size + repair_size);
}

std::size_t largest_inner_packet(const PeerOptions& options, std::size_t tunnel_packet_size) {
    const Envelope envelope{options, KeyPolicy{options}.suite};
    return envelope.inner_size(envelope.largest_payload(tunnel_packet_size));
}

}  // namespace vpn
