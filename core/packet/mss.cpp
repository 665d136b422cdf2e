#include "core/packet/mss.hpp"

#include "core/packet/checksum.hpp"

namespace vpn {
namespace {

constexpr std::uint8_t tcp_option_end = 0, tcp_option_nop = 1, tcp_option_mss = 2;
constexpr std::size_t mss_option_size = 4;
/// The least that Linux honours. Much less would leave no room for data beside the options.
constexpr std::size_t smallest_mss = 48;

void lower_mss_at(MutableBytes header, std::size_t at, std::size_t mss) {
    const std::uint16_t old_mss = load16(&header[at]);
    if (old_mss <= mss) return;
    store16(&header[at], static_cast<std::uint16_t>(mss));
    // At an odd offset the value straddles two of the checksum's words, and so counts with its bytes swapped.
    const int shift = at % 2 == 0 ? 0 : 8;
    const Sum sum = negated(load16(&header[tcp::checksum])) + negated(Sum{old_mss} << shift) + (Sum{mss} << shift);
    store16(&header[tcp::checksum], checksum_for(sum));
}

}  // namespace

void clamp_mss(const IpPacket& packet, std::size_t largest_packet) {
    if (!is_tcp_syn(packet)) return;
    const std::size_t headers = (packet.is_v4() ? ipv4::header_size : ipv6::header_size) + tcp::header_size;
    const std::size_t mss = std::max(largest_packet, headers + smallest_mss) - headers;

    const MutableBytes header = packet.payload().first(tcp::size_of_header(packet.payload()));
    std::size_t at = tcp::header_size;
    while (at + 1 < header.size() && header[at] != tcp_option_end) {
        if (header[at] == tcp_option_nop) {
            ++at;
            continue;
        }
        const std::size_t size = header[at + 1];
        if (size < 2 || at + size > header.size()) return;
        if (header[at] == tcp_option_mss && size == mss_option_size) lower_mss_at(header, at + 2, mss);
        at += size;
    }
}

}  // namespace vpn
