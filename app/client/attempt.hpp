#pragma once

#include <string>

#include "core/data/path.hpp"

namespace vpn {
struct Config;
}

namespace vpn::app {

/// A link that has been dialled and does not carry the tunnel yet.
struct Attempt {
    enum class Reply : std::uint8_t {
        awaited,
        overdue,
        port_closed,  ///< by ICMP, which anyone can forge
        received,
    };

    Path path;
    std::size_t entry = 0;  ///< in Config::connections
    std::string target;     ///< for messages
    Reply reply = Reply::awaited;

    /// What could be wrong, given that nothing has come back.
    [[nodiscard]] std::string explain_silence(const Config& config) const;
    [[nodiscard]] std::string explain_hang_up(const Config& config) const;
};

}  // namespace vpn::app
