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

/// Logs the differences that stop traffic: framing, fragments, device type, and the digest if the cipher uses one.
void warn_of_differences(std::string_view who, std::string_view theirs, const Config& config, const PeerOptions& agreed,
                         bool framing_was_pushed);

}  // namespace vpn
