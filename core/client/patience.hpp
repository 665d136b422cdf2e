#pragma once

#include <optional>

#include "core/config/config.hpp"

/// How long a client waits for a first answer.
namespace vpn {

inline constexpr Duration silence_before_advice = 3s;

inline Duration connect_timeout(const Config& config, std::optional<std::size_t> entry) {
    constexpr Seconds usual = 30s;
    return entry ? config.connections.at(*entry).connect_timeout.value_or(usual) : usual;
}

}  // namespace vpn
