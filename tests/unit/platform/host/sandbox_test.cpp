#include "platform/process/sandbox.hpp"
#include "core/base/format.hpp"

#include <fcntl.h>
#include <linux/netlink.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <thread>

#include "platform/files.hpp"
#include "platform/process/child.hpp"
#include "tests/unit/platform/host/support.hpp"

namespace vpn::platform {
namespace {

std::string answer_from_sandbox(const SandboxSettings& settings, const std::function<std::string()>& question) {
    const Message answer = compute_in_child([&] {
        enter_sandbox(settings);
        return Message{to_buffer(bytes_of(question()))};
    });
    return std::string{text_of(answer.bytes)};
}

bool is_denied_in_sandbox(const std::function<long()>& call) {
    return answer_from_sandbox({}, [&] { return call() < 0 && errno == EPERM ? "denied" : "allowed"; }) == "denied";
}

/// qemu-user refuses seccomp filters.
doctest::skip needs_seccomp() {
    return doctest::skip(::prctl(PR_GET_SECCOMP, 0, 0, 0, 0) < 0);
}

}  // namespace

TEST_CASE("threads and name resolution work in the sandbox") {
    const std::string outcome = answer_from_sandbox({}, [] {
        int error = -1;
        std::thread{[&] {
            addrinfo* found = nullptr;
            error = ::getaddrinfo("localhost", "1194", nullptr, &found);
            if (error == 0) ::freeaddrinfo(found);
        }}.join();
        return std::to_string(error);
    });
    CHECK(outcome == "0");
}

TEST_CASE("the sandbox forbids what an intruder would want" * needs_seccomp()) {
    CHECK_FALSE(is_denied_in_sandbox([] { return ::open("/dev/null", O_RDONLY); }));
    CHECK(is_denied_in_sandbox([] { return ::open("/dev/null", O_WRONLY); }));
    CHECK(is_denied_in_sandbox([] { return ::execl("/bin/true", "true", nullptr); }));
    CHECK(is_denied_in_sandbox([] { return ::unshare(CLONE_NEWUSER); }));
    CHECK(is_denied_in_sandbox([] { return ::socket(AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER); }));
    CHECK(is_denied_in_sandbox([] { return ::ioctl(-1, TIOCSTI, "x"); }));
}

TEST_CASE("the sandbox has TCP and UDP, and no other protocol of theirs" * needs_seccomp()) {
    for (const int family : {AF_INET, AF_INET6}) {
        const auto is_denied = [&](int type, int protocol) {
            return is_denied_in_sandbox(
                [&] { return ::socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol); });
        };
        for (const int protocol : {IPPROTO_IP, IPPROTO_TCP}) CHECK_FALSE(is_denied(SOCK_STREAM, protocol));
        for (const int protocol : {IPPROTO_IP, IPPROTO_UDP}) CHECK_FALSE(is_denied(SOCK_DGRAM, protocol));
        for (const int protocol : {IPPROTO_SCTP, IPPROTO_MPTCP}) CHECK(is_denied(SOCK_STREAM, protocol));
        for (const int protocol : {IPPROTO_UDPLITE, IPPROTO_ICMP}) CHECK(is_denied(SOCK_DGRAM, protocol));
        for (const int type : {SOCK_SEQPACKET, SOCK_DCCP, SOCK_PACKET}) CHECK(is_denied(type, 0));
    }
}

TEST_CASE("the sandbox allows a call of many uses only for those that a tunnel has" * needs_seccomp()) {
    int value = 0;
    socklen_t size = sizeof value;
    std::array<int, 2> ends{};
    const rlimit none{};
    CHECK_FALSE(is_denied_in_sandbox([&] { return ::setsockopt(-1, SOL_IP, IP_RECVERR, &value, size); }));
    CHECK(is_denied_in_sandbox([&] { return ::setsockopt(-1, SOL_TCP, TCP_ULP, &value, size); }));
    CHECK(is_denied_in_sandbox([&] { return ::setsockopt(-1, SOL_SOCKET, SO_ATTACH_FILTER, &value, size); }));
    CHECK(is_denied_in_sandbox([&] { return ::getsockopt(-1, SOL_IP, IP_MSFILTER, &value, &size); }));
    CHECK(is_denied_in_sandbox([&] { return ::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()); }));
    CHECK(is_denied_in_sandbox([] { return ::fcntl(-1, F_SETOWN, 0); }));
    CHECK(is_denied_in_sandbox([] { return ::fcntl(-1, F_SETLEASE, F_RDLCK); }));
    CHECK(is_denied_in_sandbox([] { return ::madvise(nullptr, 0, MADV_MERGEABLE); }));
    CHECK(is_denied_in_sandbox([&] { return ::setrlimit(RLIMIT_CORE, &none); }));
}

TEST_CASE("root becomes the configured user inside the configured folder" * doctest::skip(::geteuid() != 0)) {
    const TemporaryFolder folder;
    CHECK(answer_from_sandbox({}, [] { return std::to_string(::geteuid() - ::getpid()); }) ==
          std::to_string(0x70000000));
    CHECK(answer_from_sandbox({"4242", "4343", folder.path()}, [] {
              return fmt::format("{} {} {}", ::geteuid(), ::getegid(), file_exists("/etc"));
          }) == "4242 4343 false");
    for (const char* user : {"no-such-user", "4294967295"}) {
        CHECK(test::fails_with("there is no user", [&] { answer_from_sandbox({user}, [] { return ""; }); }));
    }
}

}  // namespace vpn::platform
