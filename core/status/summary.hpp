#pragma once

#include "core/status/report.hpp"

namespace vpn {

/// What `vpn status` shows a person. Scripts use the JSON form.
std::string format_summary(const TunnelReport& report, UnixTime now);

// The JSON of `vpn status --json`. Scripts rely on it: fields may be added, never renamed or removed.

/// One tunnel, as an object on one line of ASCII.
std::string tunnel_json(const TunnelReport& report, UnixTime now);

struct StatusAnswer {
    int pid = 0;  ///< as the asker knows it: scripts signal it, so it is not the tunnel's to choose
    std::string text;
};

/// The whole document, from what tunnel_json() gave for each tunnel. Throws Error if one of those is damaged.
std::string status_json(const std::vector<StatusAnswer>& tunnels, const std::vector<std::string>& left_kill_switches);

}  // namespace vpn
