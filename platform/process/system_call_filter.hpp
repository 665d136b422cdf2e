#pragma once

namespace vpn::platform {

/// Leaves every thread, present and future, only the system calls that a running tunnel needs. Returns 0 or an errno.
int install_system_call_filter();

}  // namespace vpn::platform
