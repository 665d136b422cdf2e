#include "core/data/framing/envelope.hpp"

#include "core/data/framing/compression.hpp"
#include "core/data/framing/fragments.hpp"
#include "core/data/keys/key_policy.hpp"
#include "core/data/tcp_framing.hpp"
#include "core/packet/headers.hpp"

namespace vpn {
namespace {

std::size_t room_left(std::size_t room, std::size_t taken) {
    return room > taken ? room - taken : 0;
}

std::size_t data_header_size(const PeerOptions& options) {
    if (options.format == WireFormat::static_key) return 0;
    return options.peer_id ? data_v2_header_size : data_v1_header_size;
}

}  // namespace

Envelope::Envelope(const PeerOptions& options, const crypto::Suite& suite)
    : header_size{data_header_size(options)},
      layout{crypto::layout_of(suite)},
      fragment_size{options.fragment.bytes != 0 ? fragment_word_size : 0},
      framing_size{vpn::framing_size(options.framing)} {}

std::size_t Envelope::largest_payload(std::size_t tunnel_packet_size) const {
    return layout.largest_payload(room_left(tunnel_packet_size, header_size));
}

std::size_t Envelope::largest_payload(SizeLimit limit, const Path& path) const {
    if (limit.of == SizeLimit::Of::inner_packet) return limit.bytes + fragment_size + framing_size;
    const bool over_tcp = path.transport == Transport::tcp;
    std::size_t outside = over_tcp ? tcp_prefix_size : 0;
    if (limit.of == SizeLimit::Of::outer_packet) {
        outside += path.remote.address.is_v4() ? ipv4::header_size : ipv6::header_size;
        outside += over_tcp ? tcp::header_size : udp::header_size;
    }
    return largest_payload(room_left(limit.bytes, outside));
}

std::size_t Envelope::inner_size(std::size_t payload_size) const {
    return room_left(payload_size, fragment_size + framing_size);
}

std::size_t largest_inner_packet(const PeerOptions& options, std::size_t tunnel_packet_size) {
    const Envelope envelope{options, KeyPolicy{options}.suite};
    return envelope.inner_size(envelope.largest_payload(tunnel_packet_size));
}

}  // namespace vpn
