#pragma once

#include "core/status/dialogue.hpp"

namespace vpn {

/// OpenVPN's status text in format 1, 2 or 3, with "\n" line ends.
std::string format_status_file(const ControlledProcess& process, int format);

/// A peer's text, changed so that no reader takes it for a separator, a quote, a heading or a management notice.
/// Nothing becomes "UNDEF".
std::string status_field(std::string_view text);

/// The product and version, in the form that programs written for OpenVPN can parse.
std::string status_title();

}  // namespace vpn
