#include "platform/process/sandbox.hpp"
#include "core/base/format.hpp"

#include <fcntl.h>
#include <linux/netlink.h>
#include <netdb.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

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
