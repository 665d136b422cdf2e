#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/config/config.hpp"

/// The summary of its settings that each end sends. Peers differ harmlessly in most items, so only a few are read.
namespace vpn {

/// `cipher` may be empty while it is still to be negotiated.
std::string options_string(const Config& config, Transport transport, std::string_view cipher, Framing framing);

/// What follows the item's name, which may be nothing; no value at all if the item is absent.
std::optional<std::string_view> find_option(std::string_view options, std::string_view name);
/// Empty if it names none.
std::string cipher_in_options(std::string_view options);

/// A setting that would stop traffic if the peer really has it as it says.
struct Difference {
    std::string advice;
    bool is_certain = false;  ///< the others may be overridden for one client, or be harmless
};

/// Logs those of device type, framing, fragments, and the digest if the cipher uses one. Returns the first.
std::optional<Difference> warn_of_differences(std::string_view who, std::string_view theirs, const Config& config,
                                              const PeerOptions& agreed, bool framing_was_pushed);

}  // namespace vpn
