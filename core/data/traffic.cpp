#include "core/data/traffic.hpp"

namespace vpn {

std::string_view name_of(Drop reason) {
    static constexpr std::array<std::string_view, drop_reasons> names{
        "malformed", "unknown_peer", "no_key",  "forged",      "replayed", "bad_framing", "spoofed_source",
        "no_route",  "routing_loop", "too_big", "send_failed", "shaped",   "denied"};
    return names[static_cast<std::size_t>(reason)];
}

Traffic& Traffic::operator+=(const Traffic& other) {
    packets_in += other.packets_in;
    packets_out += other.packets_out;
    bytes_in += other.bytes_in;
    bytes_out += other.bytes_out;
    inner_bytes_in += other.inner_bytes_in;
    inner_bytes_out += other.inner_bytes_out;
    packets_repaired += other.packets_repaired;
    for (std::size_t reason = 0; reason < drop_reasons; ++reason) drops[reason] += other.drops[reason];
    return *this;
}

}  // namespace vpn
