#pragma once

#include <optional>
#include <string>

#include "core/config/keys.hpp"
#include "core/data/notice.hpp"

/// Works out why a peer's packets make no sense, by trying the settings that people get wrong. Nothing found here is
/// ever acted on: it only goes into the log. Each call costs a dozen hashes, so limit how often it is made.
namespace vpn {

/// For a packet that did not unwrap. Nothing if it does not look like a peer's at all.
std::optional<std::string> explain_control_packet(Bytes packet, const Config& config, const Keys& keys,
                                                  const WrapKeys& wrapping);

/// For a packet that a classic static key did not open.
std::string explain_static_packet(Bytes packet, const Config& config, const Keys& keys);

inline constexpr std::string_view framing_mismatch_advice =
    "framing mismatch: its packets decrypt but make no sense; give both ends the same comp-lzo or compress, fragment "
    "and dev type";

/// Logs a notice that reports a fault in a peer's traffic, and passes over any other. `who` names the peer.
void log_traffic_fault(const Notice& notice, std::string_view who);

}  // namespace vpn
