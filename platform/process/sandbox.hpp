#pragma once

#include <string>

namespace vpn::platform {

/// Leaves every thread, present and future, only the system calls that a running tunnel needs. Returns 0 or an errno.
int install_system_call_filter();

/// The `user`, `group`, `chroot` and `mlock` directives; empty where not given.
struct SandboxSettings {
    std::string user;  ///< root becomes `nobody` by default; anybody else stays who they are
    std::string group;
    std::string chroot;
    bool lock_memory = false;  ///< keeps CAP_IPC_LOCK, if the limit on locked memory cannot be lifted
};

/// Gives up root, every capability and all the system calls that a tunnel does not need (they fail with EPERM).
/// Threads, name resolution and reading files still work; starting programs and creating files do not.
/// Call it once, before any thread exists: capabilities belong to each thread. Returns a few words for the log.
std::string enter_sandbox(const SandboxSettings& settings);

}  // namespace vpn::platform
