#include "app/exec/signal_queue.hpp"

#include <poll.h>
#include <sys/signalfd.h>

#include "platform/clock.hpp"
#include "platform/files.hpp"

namespace vpn::app {

SignalQueue::SignalQueue() {
    sigset_t taken{};
    sigemptyset(&taken);
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM}) {
        // What nohup or a shell has set to be ignored stays so, for the command too.
        struct sigaction action {};
        if (::sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&taken, number);
    }
    ::signal(SIGCHLD, SIG_DFL);
    sigaddset(&taken, SIGCHLD);
    ::sigprocmask(SIG_BLOCK, &taken, &usual_mask_);
    signals_ = platform::Fd{::signalfd(-1, &taken, SFD_NONBLOCK | SFD_CLOEXEC)};
    if (!signals_) throw platform::os_error("wait for signals");
}

std::optional<ReceivedSignal> SignalQueue::wait(int other_fd, Instant deadline) {
    std::array<pollfd, 2> watched{{{signals_.get(), POLLIN, 0}, {other_fd, POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), platform::poll_timeout(deadline));
    signalfd_siginfo signal{};
    if (::read(signals_.get(), &signal, sizeof signal) != sizeof signal) return std::nullopt;
    const auto number = static_cast<int>(signal.ssi_signo);
    // A hang-up comes from the kernel too, but may reach only the session's leader.
    return ReceivedSignal{number, signal.ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT)};
}

void SignalQueue::restore() const {
    ::sigprocmask(SIG_SETMASK, &usual_mask_, nullptr);
}

}  // namespace vpn::app
