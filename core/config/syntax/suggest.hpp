#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace vpn {

/// The candidate that the word is most likely a misspelling of, whatever the letter case.
std::optional<std::string> nearest_word(std::string_view word, std::span<const std::string> candidates);

}  // namespace vpn
