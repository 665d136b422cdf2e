#pragma once

#include <string>

#include "core/status/report.hpp"

namespace vpn {

/// What `vpn status` shows a person. Scripts use the JSON form.
std::string format_summary(const TunnelReport& report, UnixTime now);

/// A sentence for each certificate or CRL that has run out, or will within 30 days.
std::vector<std::string> expiry_warnings(const TunnelReport& report, UnixTime now);

}  // namespace vpn
