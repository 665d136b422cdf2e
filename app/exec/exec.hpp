#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "core/base/time.hpp"
#include "platform/fd.hpp"
#include "platform/net/namespaces.hpp"
#include "platform/process/pipe.hpp"

namespace vpn::app {

struct ReceivedSignal {
    int number = 0;
    bool went_to_whole_group = false;  ///< typed at the terminal, so the command has had it too
};

/// Takes SIGCHLD and the signals that are meant for the command one by one, instead of being interrupted by them.
class SignalQueue {
public:
    SignalQueue();

    /// Nothing if `other_fd` becomes readable or the deadline passes first.
    std::optional<ReceivedSignal> wait(int other_fd = -1, Instant deadline = never);
    /// In a child: lets the signals through again.
    void restore() const;

private:
    sigset_t usual_mask_{};
    platform::Fd signals_;
};

/// An ordinary tunnel in a child process, whose sockets are the host's but whose device is in `network`.
/// It is stopped, and waited for, when this is destroyed.
class PrivateTunnel {
public:
    PrivateTunnel(const std::vector<std::string>& arguments, const platform::NetworkNamespace& network,
                  const std::string& folder);
    PrivateTunnel(const PrivateTunnel&) = delete;
    PrivateTunnel& operator=(const PrivateTunnel&) = delete;
    ~PrivateTunnel();

    /// Becomes readable when read_news() has something to read.
    [[nodiscard]] int news_fd() const { return news_.first.fd(); }
    /// Never blocks.
    void read_news();
    [[nodiscard]] bool connected() const { return connected_; }
    /// When --wait runs out.
    [[nodiscard]] Instant deadline() const { return deadline_; }
    /// As waitpid gives it; nothing while the tunnel runs.
    std::optional<int> exit_status();

    /// Once it has no more passwords to ask for: Ctrl-C and Ctrl-Z are then the command's alone.
    void leave_terminal() const;

private:
    std::pair<platform::Pipe, platform::Pipe> news_ = platform::Pipe::make_pair();
    pid_t process_ = 0;
    bool connected_ = false;
    Instant deadline_ = never;
    std::optional<int> exit_status_;
};

struct ExecOptions {
    std::vector<std::string> tunnel_arguments;  ///< what stands before the `--`
    std::vector<std::string> command;
};

/// `vpn exec`: runs the command in a network namespace whose only way out is the tunnel, and returns its exit status,
/// or the tunnel's if that never came up. Call it before any thread exists.
int run_exec(const ExecOptions& options);

}  // namespace vpn::app
