#include "platform/process/sandbox.hpp"

#include <linux/capability.h>
#include <netdb.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <ctime>

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "platform/files.hpp"
#include "platform/process/account.hpp"
#include "platform/process/descriptors.hpp"
#include "platform/process/system_call_filter.hpp"

namespace vpn::platform {
namespace {

/// What the kernel calls an id that it cannot map, and so `nobody` even where /etc/passwd does not say so.
constexpr Account overflow_account{65534, 65534};

Account nobody_account() try { return find_account("nobody", ""); } catch (const ConfigError&) {
    log::debug("there is no user 'nobody'; using id {}", overflow_account.uid);
    return overflow_account;
}

Account sandbox_account(const SandboxSettings& settings) {
    if (!settings.user.empty() || ::geteuid() != 0) return find_account(settings.user, settings.group);
    Account account = nobody_account();
    if (!settings.group.empty()) account.gid = find_account("", settings.group).gid;
    return account;
}

/// Any process of `nobody` could stop ours, and all of theirs would count against our limit on tasks.
bool become_private_user(const Account& account) {
    // Nobody assigns these: ids above the range for containers, and for within a container those between systemd's.
    const auto pid = static_cast<std::uint32_t>(::getpid());
    return ::geteuid() == 0 && (become({0x70000000 + pid, account.gid}) || become({60706 + pid % 478, account.gid}));
}

void change_root(const std::string& folder) {
    // The C library loads these on first use, from files that are about to go out of sight.
    ::tzset();
    addrinfo* found = nullptr;
    if (::getaddrinfo("localhost", nullptr, nullptr, &found) == 0) ::freeaddrinfo(found);
    if (::chroot(folder.c_str()) != 0 || ::chdir("/") != 0) throw os_error("change the root folder to " + folder);
}

/// Takes CAP_SETPCAP. Without it the set stays, which no_new_privs makes harmless.
void empty_bounding_set() {
    for (int capability = 0; ::prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;) ++capability;
}

void drop_capabilities() {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
    if (::syscall(SYS_capset, &header, none.data()) != 0) throw os_error("drop capabilities");
}

}  // namespace

std::string enter_sandbox(const SandboxSettings& settings) {
    const Account account = sandbox_account(settings);
    raise_descriptor_limit();
    if (!settings.chroot.empty()) change_root(settings.chroot);
    empty_bounding_set();
    int parent_death_signal = 0;  // a change of user clears it
    ::prctl(PR_GET_PDEATHSIG, &parent_death_signal, 0, 0, 0);
    if (!(settings.user.empty() && become_private_user(account)) && !become(account)) {
        const Error refusal = os_error(fmt::format("become user {} and group {}", account.uid, account.gid), errno,
                                       "run with sudo, or remove 'user' and 'group'");
        // A container may map no user but root, which is no reason to refuse what nobody asked for.
        if (!settings.user.empty() || !settings.group.empty()) throw Error{refusal};
        log::warning("staying user {} without capabilities, since this process may not become 'nobody'", ::geteuid());
    }
    drop_capabilities();
    ::prctl(PR_SET_PDEATHSIG, parent_death_signal, 0, 0, 0);
    // Not dumpable: other processes of the same user cannot read the keys.
    if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || ::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0) {
        throw os_error("give up privileges");
    }
    const int error = install_system_call_filter();
    if (error != 0) log::warning("system calls are not filtered: seccomp says '{}'", describe_errno(error));
    return fmt::format("user {}, no capabilities{}{}", ::geteuid(), error == 0 ? ", system calls filtered" : "",
                       settings.chroot.empty() ? "" : ", root folder " + settings.chroot);
}

}  // namespace vpn::platform
