#include "platform/process/account.hpp"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/syscall.h>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "platform/files.hpp"

namespace vpn::platform {
namespace {

Account find_user(const std::string& user) {
    if (user.empty()) return {::geteuid(), ::getegid()};
    const std::optional<std::uint32_t> number = parse_number<std::uint32_t>(user);
    if (const passwd* entry = number ? ::getpwuid(*number) : ::getpwnam(user.c_str())) {
        return {entry->pw_uid, entry->pw_gid};
    }
    // To the kernel, the largest id means "leave it unchanged".
    if (number && *number != UINT32_MAX) return {*number, *number};
    throw ConfigError{"user", "there is no user '" + printable(user) + "'", "create it, or use 'nobody'"};
}

std::uint32_t find_group(const std::string& name) {
    if (const group* entry = ::getgrnam(name.c_str())) return entry->gr_gid;
    if (const auto number = parse_number<std::uint32_t>(name); number && *number != UINT32_MAX) return *number;
    throw ConfigError{"group", "there is no group '" + printable(name) + "'",
                      "create it, or leave the line out to use the user's own"};
}

}  // namespace

Account find_account(const std::string& user, const std::string& group) {
    Account account = find_user(user);
    if (!group.empty()) account.gid = find_group(group);
    return account;
}

bool become(const Account& account) {
    // Only root can shed its other groups, and only root must.
    const bool stays = account.uid == ::geteuid() && account.gid == ::getegid();
    return (::setgroups(0, nullptr) == 0 || stays) && ::setresgid(account.gid, account.gid, account.gid) == 0 &&
           ::setresuid(account.uid, account.uid, account.uid) == 0;
}

ActingAs::ActingAs(const std::optional<Account>& account) : before_{::geteuid(), ::getegid()} {
    if (!account) return;
    if (::setegid(account->gid) == 0 && ::seteuid(account->uid) == 0) return;
    const int error = errno;
    if (::setegid(before_.gid) != 0) std::terminate();
    throw os_error(fmt::format("act as user {}", account->uid), error, "run with sudo, or remove 'user' and 'group'");
}

ActingAs::~ActingAs() {
    if (::seteuid(before_.uid) != 0 || ::setegid(before_.gid) != 0) std::terminate();
}

bool has_capability(int capability) {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    return ::syscall(SYS_capget, &header, sets.data()) == 0 &&
           (sets.at(CAP_TO_INDEX(capability)).effective & CAP_TO_MASK(capability)) != 0;
}

bool keep_only_capabilities(std::uint32_t mask) {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> kept{{{mask, mask, 0}}};
    return ::syscall(SYS_capset, &header, kept.data()) == 0;
}

bool has_net_admin() {
    return has_capability(CAP_NET_ADMIN);
}

}  // namespace vpn::platform
