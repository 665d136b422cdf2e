#include "app/bench/tunnel_process.hpp"

#include <fcntl.h>
#include <poll.h>

#include <csignal>
#include <cstdlib>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "platform/files.hpp"
#include "platform/process/child.hpp"

namespace vpn::app::bench {
namespace {

constexpr int tunnel_patience_ms = 15'000;

struct BenchPipe {
    platform::Fd read_end;
    platform::Fd write_end;

    BenchPipe() {
        std::array<int, 2> ends{};
        if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw platform::os_error("make a pipe");
        read_end = platform::Fd{ends[0]};
        write_end = platform::Fd{ends[1]};
    }
};

[[noreturn]] void become_tunnel(std::string_view flags, const std::string& folder) {
    std::vector<std::string> words{"vpn", "--secret", folder + "/key"};
    for (const std::string_view word : split(flags, ' ')) words.emplace_back(word);
    std::vector<char*> arguments(words.size() + 1);
    std::transform(words.begin(), words.end(), arguments.begin(), [](std::string& word) { return word.data(); });
    ::setenv("VPN_RUNTIME_DIR", folder.c_str(), 1);
    ::unsetenv("NOTIFY_SOCKET");
    platform::reset_signals();
    ::execv("/proc/self/exe", arguments.data());
    throw platform::os_error("run /proc/self/exe");
}

/// A tunnel drops its privileges, and with them any request to be signalled when its parent dies. Hence a guardian.
int guard_tunnel(std::string_view flags, std::string_view key_file, int lifeline) {
    ::setsid();  // beyond the reach of Ctrl-C, to clean up after it
    const platform::TemporaryFolder folder;
    const pid_t tunnel = platform::fork_child([&]() -> int {
        platform::replace_file(folder.file("key"), key_file, platform::private_file, platform::Durability::cached);
        become_tunnel(flags, folder.path());
    });
    ::close(STDOUT_FILENO);  // so that the log ends when the tunnel does
    ::close(STDERR_FILENO);

    pollfd closed{lifeline, POLLIN, 0};
    while (::poll(&closed, 1, -1) != 1) {
    }
    ::kill(tunnel, SIGTERM);
    platform::reap(tunnel);
    return 0;
}

}  // namespace

TunnelProcess::TunnelProcess(const platform::NetworkNamespace& host, std::string_view flags,
                             std::string_view key_file) {
    BenchPipe lifeline;
    BenchPipe output;
    ::fcntl(output.write_end.get(), F_SETFL, O_NONBLOCK);  // we stop reading once the tunnel is up
    guardian_ = platform::fork_child([&] {
        host.enter();
        ::dup2(output.write_end.get(), STDOUT_FILENO);
        ::dup2(output.write_end.get(), STDERR_FILENO);
        platform::close_descriptors_except({lifeline.read_end.get()});
        return guard_tunnel(flags, key_file, lifeline.read_end.get());
    });
    lifeline_ = std::move(lifeline.write_end);
    output_ = std::move(output.read_end);
}

TunnelProcess::~TunnelProcess() {
    lifeline_ = {};
    platform::reap(guardian_);
}

void TunnelProcess::wait_for(std::string_view text) {
    while (log_.find(text) == std::string::npos) {
        std::array<char, 4096> more{};
        pollfd readable{output_.get(), POLLIN, 0};
        const bool in_time = ::poll(&readable, 1, tunnel_patience_ms) == 1;
        const ssize_t size = in_time ? ::read(output_.get(), more.data(), more.size()) : 0;
        if (size <= 0 || log_.size() > more.size()) {
            const auto lines = split(log_, '\n');
            throw Error{fmt::format("the tunnel did not start: {}", lines.empty() ? "it said nothing" : lines.back()),
                        ""};
        }
        log_.append(more.data(), static_cast<std::size_t>(size));
    }
}

}  // namespace vpn::app::bench
