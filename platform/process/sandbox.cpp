#include "platform/process/sandbox.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/if_tun.h>
#include <linux/netlink.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#include <memory>

#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "platform/files.hpp"
#include "platform/process/account.hpp"
#include "platform/process/child.hpp"

namespace vpn::platform {
namespace {

/// By name, so that one list serves every architecture: each takes those that it has.
constexpr std::string_view harmless_calls =
    // descriptors
    "read readv pread64 write writev close dup dup2 dup3 lseek _llseek pipe pipe2 "
    // looking at files, as the resolver and the TLS library do
    "access faccessat faccessat2 stat stat64 lstat lstat64 fstat fstat64 newfstatat fstatat64 statx readlink "
    "readlinkat getdents64 getcwd "
    // sockets
    "accept accept4 bind connect getpeername getsockname shutdown recv recvfrom recvmsg recvmmsg recvmmsg_time64 "
    "send sendto sendmsg sendmmsg "
    // waiting
    "epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd eventfd2 poll ppoll ppoll_time64 "
    "select _newselect pselect6 pselect6_time64 timerfd_create timerfd_settime timerfd_settime64 nanosleep "
    "clock_nanosleep clock_nanosleep_time64 restart_syscall wait4 waitid "
    // memory
    "brk mmap mmap2 mremap munmap mprotect mlock munlock "
    // threads
    "futex futex_time64 set_robust_list set_tid_address rseq sched_getaffinity sched_yield membarrier exit exit_group "
    // signals
    "rt_sigaction rt_sigprocmask rt_sigreturn sigreturn sigaltstack "
    // questions
    "clock_gettime clock_gettime64 clock_getres gettimeofday time getrandom getpid getppid gettid getuid getuid32 "
    "geteuid geteuid32 getgid getgid32 getegid getegid32 getcpu getrusage getrlimit ugetrlimit sysinfo uname";

constexpr std::string_view leak_checker_calls = "clone ptrace prctl kill getdents";

scmp_arg_cmp argument_bits(unsigned index, scmp_datum_t mask, scmp_datum_t value) {
    return {index, SCMP_CMP_MASKED_EQ, mask, value};
}

/// For an `int` argument, whose upper half the kernel ignores.
scmp_arg_cmp argument_is(unsigned index, scmp_datum_t value) {
    return argument_bits(index, UINT32_MAX, value & UINT32_MAX);
}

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
    /// Where the argument at `index` has one of these values.
    template <typename... Conditions>
    void allow_each(std::string_view names, unsigned index, std::initializer_list<scmp_datum_t> values,
                    Conditions... conditions) {
        for (const scmp_datum_t value : values) allow(names, argument_is(index, value), conditions...);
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

/// Any other protocol or option leads to kernel code that has been tried far less, and may even load a module.
/// Some of these are for the C library's resolver, and for name service modules such as systemd's.
void allow_sockets(CallFilter& filter) {
    const auto type_is = [](scmp_datum_t type) {
        return argument_bits(1, UINT32_MAX & ~(SOCK_NONBLOCK | SOCK_CLOEXEC), type);
    };
    for (const int family : {AF_INET, AF_INET6}) {
        filter.allow_each("socket", 2, {0, IPPROTO_TCP}, argument_is(0, family), type_is(SOCK_STREAM));
        filter.allow_each("socket", 2, {0, IPPROTO_UDP}, argument_is(0, family), type_is(SOCK_DGRAM));
    }
    for (const int type : {SOCK_STREAM, SOCK_DGRAM}) filter.allow("socket", argument_is(0, AF_UNIX), type_is(type));
    filter.allow("socket", argument_is(0, AF_NETLINK), argument_is(2, NETLINK_ROUTE));

    const auto allow_options = [&](int level, std::initializer_list<scmp_datum_t> options) {
        filter.allow_each("setsockopt", 2, options, argument_is(1, level));
    };
    allow_options(SOL_SOCKET, {SO_SNDBUF, SO_RCVBUF, SO_SNDTIMEO, SO_RCVTIMEO, SO_KEEPALIVE, SO_LINGER, SO_PASSCRED,
                               SO_TIMESTAMPING});
    allow_options(SOL_IP, {IP_PKTINFO, IP_RECVERR});
    allow_options(SOL_IPV6, {IPV6_RECVPKTINFO, IPV6_RECVERR, IPV6_V6ONLY});
    allow_options(SOL_TCP, {TCP_NODELAY, TCP_NOTSENT_LOWAT});
    allow_options(SOL_UDP, {UDP_SEGMENT, UDP_GRO});
    allow_options(SOL_NETLINK, {NETLINK_PKTINFO, NETLINK_EXT_ACK, NETLINK_GET_STRICT_CHK});
    filter.allow_each("getsockopt", 1, {SOL_SOCKET, SOL_NETLINK});
    // On i386 the C library makes all these calls through one that hides their arguments. x86-64 and ARM lack it.
    filter.allow("socketcall");
}

void allow_descriptor_controls(CallFilter& filter) {
    // Not F_SETOWN, which has the kernel signal another process, nor locks and leases, which hold one up.
    filter.allow_each("fcntl fcntl64", 1, {F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL});
    filter.allow_each("ioctl", 1,
                      {FIONBIO, FIONREAD, SIOCOUTQNSD, SIOCGIFINDEX, SIOCGIFNAME, TUNSETOFFLOAD, TCGETS, TCSETS});
    // The C library has used TCGETS2 and TCSETS2 since 2.42, and its headers hide their structure.
    constexpr scmp_datum_t any_size_and_direction = 0xffff;
    for (const scmp_datum_t number : {0x2aU, 0x2bU}) {
        filter.allow("ioctl", argument_bits(1, any_size_and_direction, _IO('T', number)));
    }
}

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

bool lift_memory_lock_limit() {
    const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
    return ::setrlimit(RLIMIT_MEMLOCK, &unlimited) == 0;
}

/// The limit counts address space, of which each thread reserves tens of megabytes, and an allocation beyond it fails.
/// So none may apply, and only a try tells: in a user namespace, CAP_IPC_LOCK does not lift it.
void lock_all_memory() {
    rlimit limit{};
    bool holds = ::mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) == 0 && ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0;
    if (holds && limit.rlim_cur != RLIM_INFINITY) {
        const auto size = static_cast<std::size_t>(limit.rlim_cur) + 1;
        void* beyond = ::mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        holds = beyond != MAP_FAILED && ::munmap(beyond, size) == 0;
    }
    if (holds) return;
    throw Error{"mlock: this process may lock only a part of its memory",
                "give it CAP_IPC_LOCK, or lift the limit with `ulimit -l unlimited` or LimitMEMLOCK=infinity",
                ExitCode::no_privilege};
}

}  // namespace

// Defined in a program that LeakSanitizer will trace at exit.
extern "C" [[gnu::weak]] void
__lsan_do_leak_check();  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)

int install_system_call_filter() {
    CallFilter filter;
    filter.allow(harmless_calls);
    if (__lsan_do_leak_check != nullptr) filter.allow(leak_checker_calls);

    constexpr scmp_datum_t changing_flags = O_ACCMODE | O_CREAT | O_TRUNC;
    filter.allow("open", argument_bits(1, changing_flags, O_RDONLY));
    filter.allow("openat", argument_bits(2, changing_flags, O_RDONLY));

    allow_sockets(filter);
    allow_descriptor_controls(filter);
    filter.allow_each("madvise", 2, {MADV_DONTNEED, MADV_FREE, MADV_NOHUGEPAGE, MADV_DONTDUMP, MADV_DODUMP});

    // A filter cannot see clone3's flags. Told that it does not exist, the C library falls back to clone.
    filter.answer(SCMP_ACT_ERRNO(ENOSYS), "clone3");
    constexpr scmp_datum_t namespace_flags =
        CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
    filter.allow("clone", argument_bits(0, CLONE_THREAD | namespace_flags, CLONE_THREAD));
    filter.allow("kill tgkill", argument_is(0, static_cast<scmp_datum_t>(::getpid())));
    filter.allow("prlimit64", argument_is(0, 0), scmp_arg_cmp{2, SCMP_CMP_EQ, 0});  // only to ask
    filter.allow("prctl", argument_is(0, PR_SET_NAME));
    return filter.install();
}

std::string enter_sandbox(const SandboxSettings& settings) {
    const Account account = sandbox_account(settings);
    raise_descriptor_limit();
    if (!settings.chroot.empty()) change_root(settings.chroot);
    const bool needs_ipc_lock = settings.lock_memory && !lift_memory_lock_limit();
    if (needs_ipc_lock) ::prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0);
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
    const bool has_ipc_lock = needs_ipc_lock && keep_only_capabilities(CAP_TO_MASK(CAP_IPC_LOCK));
    if (!has_ipc_lock && !keep_only_capabilities(0)) throw os_error("drop capabilities");
    if (settings.lock_memory) lock_all_memory();
    ::prctl(PR_SET_PDEATHSIG, parent_death_signal, 0, 0, 0);
    // Not dumpable: other processes of the same user cannot read the keys.
    if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || ::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0) {
        throw os_error("give up privileges");
    }
    const int error = install_system_call_filter();
    if (error != 0) log::warning("system calls are not filtered: seccomp says '{}'", describe_errno(error));
    return fmt::format("user {}, no capabilities{}{}{}", ::geteuid(), has_ipc_lock ? " but CAP_IPC_LOCK" : "",
                       error == 0 ? ", system calls filtered" : "",
                       settings.chroot.empty() ? "" : ", root folder " + settings.chroot);
}

}  // namespace vpn::platform
