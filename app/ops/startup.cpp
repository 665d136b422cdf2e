#include "app/ops/startup.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>

#include "app/ops/control_client.hpp"
#include "app/ops/logging.hpp"
#include "app/ops/unix_socket.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "core/config/config.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"
#include "platform/process/child.hpp"
#include "platform/socket_address.hpp"

namespace vpn::app {
namespace {

constexpr std::size_t longest_daemon_news = 4096;
/// Enough for a `down` script that uses all of its default time.
constexpr Duration daemon_stop_patience = 40s;

/// What a daemon tells the parent that waits for it.
enum class DaemonNews : char {
    up = 'U',        ///< the parent exits with 0
    warning = 'W',   ///< the parent shows it, as the log has left the terminal
    obstacle = 'O',  ///< the reason to give if the parent's time runs out
    failed = 'F',    ///< the reason why the daemon is about to exit
};

sigset_t signals_of_waiting_parent() {
    sigset_t set;
    ::sigemptyset(&set);
    for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) ::sigaddset(&set, number);
    return set;
}

class WaitingParent {
public:
    WaitingParent(pid_t daemon, int line) : daemon_{daemon}, line_{line} {
        // The helper starts to clean up only when every copy of its socket is closed, ours too.
        platform::close_descriptors_except({line_});
        const sigset_t signals = signals_of_waiting_parent();
        signals_ = platform::Fd{::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};
    }

    /// Returns the exit status.
    int wait(std::optional<Seconds> limit) {
        const bool in_time =
            wait_until(limit ? platform::now() + *limit : never, [this] { return up_ || status_ || interrupted_; });
        if (up_) return 0;
        const bool ended_by_itself = status_.has_value();
        end_everything();

        if (ended_by_itself) return report_early_end(status_.value_or(0));
        if (in_time) {
            log::error("interrupted before the tunnel came up");
            return static_cast<int>(ExitCode::failure);
        }
        constexpr std::string_view likely_causes =
            "the peer has not answered, or the login or a script has not finished; check the peer's address, port and "
            "key, or wait longer";
        log::error("no tunnel within {} s: {}", limit.value_or(0s).count(),
                   obstacle_.empty() ? likely_causes : obstacle_);
        return static_cast<int>(ExitCode::unreachable);
    }

private:
    bool wait_until(Instant deadline, const std::function<bool()>& done) {
        while (!done()) {
            const Instant now = platform::now();
            if (now >= deadline) return false;
            std::array<pollfd, 2> watched{{{line_, POLLIN}, {signals_.get(), POLLIN}}};
            ::poll(watched.data(), watched.size(), platform::poll_timeout(std::min(deadline, now + 1s)));
            take_signals();
            take_news();  // after reaping, so that a daemon's last words are never missed
        }
        return true;
    }

    void take_signals() {
        signalfd_siginfo signal{};
        while (::read(signals_.get(), &signal, sizeof signal) > 0) {
            interrupted_ = interrupted_ || signal.ssi_signo != SIGCHLD;
        }
        int status = 0;
        pid_t child = 0;
        while ((child = ::waitpid(-1, &status, WNOHANG)) > 0) {
            if (child == daemon_) status_ = status;
        }
        childless_ = child < 0;
    }

    void take_news() {
        std::array<char, longest_daemon_news> buffer{};
        ssize_t count = 0;
        while ((count = ::recv(line_, buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0) {
            const std::string_view text{&buffer[1], static_cast<std::size_t>(count) - 1};
            switch (static_cast<DaemonNews>(buffer[0])) {
                case DaemonNews::up: up_ = true; break;
                case DaemonNews::warning: log::warning("{}", text); break;
                case DaemonNews::obstacle: obstacle_ = text; break;
                case DaemonNews::failed: failure_ = text; break;
            }
        }
        if (count == 0) line_ = -1;  // which poll() skips
    }

    /// The helper is our child too, and ends once it has restored the host.
    void end_everything() {
        const std::string obstacle = obstacle_;
        for (const int signal : {SIGTERM, SIGKILL}) {
            if (!status_) ::kill(daemon_, signal);
            wait_until(platform::now() + daemon_stop_patience, [this] { return status_.has_value(); });
        }
        wait_until(platform::now() + daemon_stop_patience, [this] { return childless_; });
        obstacle_ = obstacle;  // not what it said while stopping
    }

    [[nodiscard]] int report_early_end(int status) const {
        if (!failure_.empty()) {
            log::error("{}", failure_);
        } else if (WIFSIGNALED(status)) {
            log::error("the tunnel was killed by signal {} before it came up", WTERMSIG(status));
        } else {
            log::error("the tunnel stopped before it came up{}{}", obstacle_.empty() ? "" : ": ", obstacle_);
        }
        const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
        return code != 0 ? code : static_cast<int>(ExitCode::failure);
    }

    pid_t daemon_;
    int line_;
    platform::Fd signals_;
    std::optional<int> status_;
    std::string obstacle_;
    std::string failure_;
    bool up_ = false;
    bool interrupted_ = false;
    bool childless_ = false;
};

std::function<bool(int)> gate_for(const ManagementConfig& config) {
    std::optional<std::uint32_t> uid;
    std::optional<std::uint32_t> gid;
    if (!config.client_user.empty()) uid = platform::find_account(config.client_user, "").uid;
    if (!config.client_group.empty()) gid = platform::find_account("", config.client_group).gid;
    if (!uid && !gid) return {};
    return [uid, gid](int socket) {
        ucred caller{};
        socklen_t size = sizeof caller;
        const bool welcome = ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &caller, &size) == 0 &&
                             caller.uid == uid.value_or(caller.uid) && caller.gid == gid.value_or(caller.gid);
        if (!welcome) {
            log::limited(log::Level::warning,
                         "refused a management client of uid {} and gid {}; see management-client-user and -group",
                         caller.uid, caller.gid);
        }
        return welcome;
    };
}

platform::Fd connect_to_front_end(const ManagementConfig& config) {
    constexpr timeval patience{10, 0};
    const int family = !config.address ? AF_UNIX : config.address->address.is_v4() ? AF_INET : AF_INET6;
    platform::Fd socket{::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    if (socket && ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0) {
        const platform::SocketAddress address{config.address.value_or(Endpoint{})};
        if (config.address ? ::connect(socket.get(), address.get(), address.size()) == 0
                           : connect_unix(socket.get(), config.socket_path)) {
            return socket;
        }
    }
    const int error = errno == EINPROGRESS || errno == EAGAIN ? ETIMEDOUT : errno;
    throw platform::os_error(
        "reach the front end at " + (config.address ? config.address->to_string() : config.socket_path), error,
        "start it first, or remove management-client");
}

/// Forks. The child returns, in a session of its own and with no stdin, holding its line to the parent.
/// The parent never returns. If the child ends, a signal comes or `limit` passes before the news is `up`, it waits
/// until nothing of the tunnel is left running, gives the reason on stderr, and exits with the matching code.
platform::Fd detach(std::optional<Seconds> limit) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        throw platform::os_error("become a daemon");
    }
    const platform::Fd parents_end{ends[0]};
    platform::Fd childs_end{ends[1]};
    const platform::Fd nothing = platform::open_for_reading("/dev/null");

    // Blocked before the fork, so that the parent misses none. An ignored SIGCHLD would lose the exit status.
    std::signal(SIGCHLD, SIG_DFL);
    const sigset_t signals = signals_of_waiting_parent();
    sigset_t before;
    ::pthread_sigmask(SIG_BLOCK, &signals, &before);
    const pid_t child = ::fork();
    const int fork_error = errno;
    // No destructor may run in the parent: what they would undo is now the child's.
    if (child > 0) ::_exit(WaitingParent{child, parents_end.get()}.wait(limit));
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (child < 0) throw platform::os_error("become a daemon", fork_error);

    ::setsid();
    ::dup2(nothing.get(), STDIN_FILENO);
    return childs_end;
}

void tell_parent(const platform::Fd& parent, DaemonNews news, std::string_view text = {}) {
    const std::string message = static_cast<char>(news) + std::string{text.substr(0, longest_daemon_news - 1)};
    // The verdict must arrive, however many warnings are ahead of it.
    const bool is_verdict = news == DaemonNews::up || news == DaemonNews::failed;
    ::send(parent.get(), message.data(), message.size(), MSG_NOSIGNAL | (is_verdict ? 0 : MSG_DONTWAIT));
}

}  // namespace

Startup::Startup(const Config& config) : terminal_{::open("/dev/tty", O_RDWR | O_CLOEXEC | O_NOCTTY)} {
    const ProcessConfig& process = config.process;
    waits_for_tunnel_ = process.wait.has_value();
    if (config.management) management_gate_ = gate_for(*config.management);
    if (config.management && config.management->connects) front_end_ = connect_to_front_end(*config.management);

    // With --wait a script has started us, and the variable is meant for that script.
    const char* notify_socket = waits_for_tunnel_ ? nullptr : ::secure_getenv("NOTIFY_SOCKET");
    if (notify_socket != nullptr && *notify_socket != '\0') {
        // Connected now, as the path may be out of reach after chroot.
        systemd_ = open_unix_socket(SOCK_DGRAM);
        if (!connect_unix(systemd_.get(), notify_socket)) {
            log::warning("{}", platform::os_error(fmt::format("reach NOTIFY_SOCKET '{}'", notify_socket)).what());
        }
    } else if (process.daemon) {
        parent_ = detach(process.wait);
    }

    try {
        control_socket_ = own_control_socket();
        platform::Fd first_stderr{::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
        if (open_log(config, static_cast<bool>(parent_)) && !parent_) first_stderr_ = std::move(first_stderr);
    } catch (const Error& error) {
        if (!parent_) throw;
        tell_parent(parent_, DaemonNews::failed, error.what());
        ::_exit(static_cast<int>(error.code()));
    }
    if (!parent_) return;
    set_warning_tap([this](log::Level, std::string_view text) { tell_parent(parent_, DaemonNews::warning, text); });
}

Startup::~Startup() {
    set_warning_tap({});
}

void Startup::ready() {
    tell_systemd("READY=1");
    if (!waits_for_tunnel_) release_starter();
}

void Startup::set_status(std::string_view state, std::string_view obstacle) {
    tell_systemd(fmt::format("STATUS={}{}{}", state, obstacle.empty() ? "" : ": ", printable(obstacle)));
    if (parent_ && !obstacle.empty()) tell_parent(parent_, DaemonNews::obstacle, obstacle);
}

int Startup::fail(const Error& error) {
    log::error("{}", error.what());
    if (parent_) tell_parent(parent_, DaemonNews::failed, error.what());
    if (first_stderr_) LogOutput{std::move(first_stderr_)}.write(log::Level::error, printable(error.what()));
    return static_cast<int>(error.code());
}

void Startup::release_starter() {
    if (!parent_) return;
    set_warning_tap({});
    tell_parent(parent_, DaemonNews::up);
    parent_ = {};
    terminal_ = {};
}

void Startup::tell_systemd(std::string_view message) const {
    if (systemd_) ::send(systemd_.get(), message.data(), message.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace vpn::app
