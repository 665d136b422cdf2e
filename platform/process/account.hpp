#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace vpn::platform {

struct Account {
    std::uint32_t uid = 0;
    std::uint32_t gid = 0;
};

/// Looks up names or numbers. No user means the current one; no group means the user's own.
/// Throws an Error with ExitCode::bad_config for one that does not exist.
Account find_account(const std::string& user, const std::string& group);

/// Takes on the account for good, with no other groups. False, with errno set, if the kernel refuses.
bool become(const Account& account);

/// Acts with an account's rights while it lives, so that the account cannot trick root with a symbolic link.
/// Does nothing without one. For processes with one thread.
class ActingAs {
public:
    explicit ActingAs(const std::optional<Account>& account);
    ActingAs(const ActingAs&) = delete;
    ActingAs& operator=(const ActingAs&) = delete;
    ~ActingAs();

private:
    Account before_;
};

bool has_capability(int capability);
/// For the calling thread. The mask is of the first 32.
bool keep_only_capabilities(std::uint32_t mask);
/// Whether this process may configure its network namespace.
bool has_net_admin();

}  // namespace vpn::platform
