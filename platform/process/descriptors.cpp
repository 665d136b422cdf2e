#include "platform/process/descriptors.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>

namespace vpn::platform {

void raise_descriptor_limit() {
    rlimit limit{};
    if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &limit);
}

bool has_spare_descriptors(const Fd& any) {
    constexpr rlim_t reserve = 32;
    rlimit limit{};
    if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return true;
    // The kernel always gives out the lowest free number, so the highest ones stay free.
    const Fd next{::fcntl(any.get(), F_DUPFD_CLOEXEC, 0)};
    return next && static_cast<rlim_t>(next.get()) < limit.rlim_cur - std::min(reserve, limit.rlim_cur / 4);
}

}  // namespace vpn::platform
