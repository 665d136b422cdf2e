#include "platform/process/system_call_filter.hpp"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/netlink.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <string>

#include "core/base/text.hpp"

/// Defined in a program that LeakSanitizer will trace at exit.
extern "C" [[gnu::weak]] void
__lsan_do_leak_check();  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)

namespace vpn::platform {
namespace {

/// By name, so that one list serves every architecture: each takes those that it has.
constexpr std::string_view harmless_calls =
    // descriptors
    "read readv pread64 write writev close dup dup2 dup3 fcntl fcntl64 lseek _llseek pipe pipe2 "
    // looking at files, as the resolver and the TLS library do
    "access faccessat faccessat2 stat stat64 lstat lstat64 fstat fstat64 newfstatat fstatat64 statx readlink "
    "readlinkat getdents64 getcwd "
    // sockets
    "accept accept4 bind connect getpeername getsockname getsockopt setsockopt shutdown recv recvfrom recvmsg recvmmsg "
    "recvmmsg_time64 send sendto sendmsg sendmmsg "
    // waiting
    "epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd eventfd2 poll ppoll ppoll_time64 "
    "select _newselect pselect6 pselect6_time64 timerfd_create timerfd_settime timerfd_settime64 nanosleep "
    "clock_nanosleep clock_nanosleep_time64 restart_syscall wait4 waitid "
    // memory
    "brk mmap mmap2 mremap munmap mprotect madvise mlock munlock "
    // threads
    "futex futex_time64 set_robust_list set_tid_address rseq sched_getaffinity sched_yield membarrier exit exit_group "
    // signals
    "rt_sigaction rt_sigprocmask rt_sigreturn sigreturn sigaltstack "
    // questions
    "clock_gettime clock_gettime64 clock_getres gettimeofday time getrandom getpid getppid gettid getuid getuid32 "
    "geteuid geteuid32 getgid getgid32 getegid getegid32 getcpu getrusage getrlimit ugetrlimit sysinfo uname";

constexpr std::string_view leak_checker_calls = "clone ptrace prctl kill getdents";

class CallFilter {
public:
    template <typename... Conditions>
    void answer(std::uint32_t action, std::string_view name, Conditions... conditions) {
        const int call = seccomp_syscall_resolve_name(std::string{name}.c_str());
        if (call == __NR_SCMP_ERROR) return;  // newer than this libseccomp, whose C library will not use it either
        const int result = seccomp_rule_add(context_.get(), action, call, sizeof...(conditions), conditions...);
        if (result != 0) error_ = -result;
    }
    template <typename... Conditions>
    void allow(std::string_view names, Conditions... conditions) {
        for (const std::string_view name : split(names, ' ')) answer(SCMP_ACT_ALLOW, name, conditions...);
    }
    int install() {
        seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_TSYNC, 1);
        // Otherwise older kernels switch off speculative store bypass for us, which costs a fifth of the speed.
        seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_SSB, 1);
        return error_ != 0 ? error_ : -seccomp_load(context_.get());
    }

private:
    std::unique_ptr<void, void (*)(scmp_filter_ctx)> context_{seccomp_init(SCMP_ACT_ERRNO(EPERM)), seccomp_release};
    int error_ = 0;
};

scmp_arg_cmp argument_bits(unsigned index, scmp_datum_t mask, scmp_datum_t value) {
    return {index, SCMP_CMP_MASKED_EQ, mask, value};
}

/// For an `int` argument, whose upper half the kernel ignores.
scmp_arg_cmp argument_is(unsigned index, scmp_datum_t value) {
    return argument_bits(index, UINT32_MAX, value & UINT32_MAX);
}

void allow_devices_and_terminals(CallFilter& filter) {
    for (const scmp_datum_t request : std::initializer_list<scmp_datum_t>{
             FIONBIO, FIONREAD, SIOCOUTQ, SIOCOUTQNSD, SIOCGIFINDEX, SIOCGIFNAME, SIOCGIFMTU, TUNSETOFFLOAD, TUNGETIFF,
             TCGETS, TCSETS, TCSETSW, TCSETSF, TCFLSH, TIOCGWINSZ, TIOCGPGRP}) {
        filter.allow("ioctl", argument_is(1, request));
    }
    // The C library has used the termios2 forms since 2.42, and its headers hide their structure.
    constexpr scmp_datum_t any_size_and_direction = 0xffff;
    for (const scmp_datum_t number : {0x2aU, 0x2bU, 0x2cU, 0x2dU}) {
        filter.allow("ioctl", argument_bits(1, any_size_and_direction, _IO('T', number)));
    }
}

}  // namespace

int install_system_call_filter() {
    CallFilter filter;
    filter.allow(harmless_calls);
    if (__lsan_do_leak_check != nullptr) filter.allow(leak_checker_calls);

    constexpr scmp_datum_t changing_flags = O_ACCMODE | O_CREAT | O_TRUNC;
    filter.allow("open", argument_bits(1, changing_flags, O_RDONLY));
    filter.allow("openat", argument_bits(2, changing_flags, O_RDONLY));

    for (const int family : {AF_INET, AF_INET6, AF_UNIX}) filter.allow("socket socketpair", argument_is(0, family));
    filter.allow("socket", argument_is(0, AF_NETLINK), argument_is(2, NETLINK_ROUTE));
    allow_devices_and_terminals(filter);

    // A filter cannot see clone3's flags. Told that it does not exist, the C library falls back to clone.
    filter.answer(SCMP_ACT_ERRNO(ENOSYS), "clone3");
    constexpr scmp_datum_t namespace_flags =
        CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
    filter.allow("clone", argument_bits(0, CLONE_THREAD | namespace_flags, CLONE_THREAD));
    filter.allow("kill tgkill", argument_is(0, static_cast<scmp_datum_t>(::getpid())));
    filter.allow("prlimit64", argument_is(0, 0));
    filter.allow("prctl", argument_is(0, PR_SET_NAME));
    return filter.install();
}

}  // namespace vpn::platform
