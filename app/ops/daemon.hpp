#pragma once

#include <optional>
#include <string_view>

#include "core/base/time.hpp"
#include "platform/fd.hpp"

namespace vpn::app {

/// What a daemon tells the parent that waits for it.
enum class DaemonNews : char {
    up = 'U',        ///< the parent exits with 0
    warning = 'W',   ///< the parent shows it, as the log has left the terminal
    obstacle = 'O',  ///< the reason to give if the parent's time runs out
    failed = 'F',    ///< the reason why the daemon is about to exit
};

/// Forks. The child returns, in a session of its own and with no stdin, holding its line to the parent.
/// The parent never returns. If the child ends, a signal comes or `limit` passes before the news is `up`, it waits
/// until nothing of the tunnel is left running, gives the reason on stderr, and exits with the matching code.
platform::Fd detach(std::optional<Seconds> limit);

void tell_parent(const platform::Fd& parent, DaemonNews news, std::string_view text = {});

}  // namespace vpn::app
