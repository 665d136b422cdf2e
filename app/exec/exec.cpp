#include "app/exec/exec.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "app/exec/private_tunnel.hpp"
#include "app/exec/signal_queue.hpp"
#include "core/base/log.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"
#include "platform/host/changes/resolv_conf.hpp"
#include "platform/net/namespaces.hpp"
#include "platform/process/child.hpp"

namespace vpn::app {
namespace {

constexpr int signal_status_base = 128;

int status_as_a_shell_gives_it(int status) {
    return WIFSIGNALED(status) ? signal_status_base + WTERMSIG(status) : WEXITSTATUS(status);
}

/// A stub on the host's loopback cannot be reached from the namespace, but the servers behind it can.
std::string host_resolver_settings() {
    for (const char* path :
         {"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf", "/run/NetworkManager/no-stub-resolv.conf"}) {
        std::string text = platform::try_read_file(path).value_or("");
        if (platform::names_remote_server(text)) return text;
    }
    return platform::try_read_file("/etc/resolv.conf").value_or("");
}

/// Nothing once the tunnel is up; otherwise the status to exit with.
std::optional<int> await_private_tunnel(PrivateTunnel& tunnel, SignalQueue& signals) {
    while (!tunnel.connected()) {
        if (const std::optional<int> status = tunnel.exit_status()) {
            // A tunnel that was told to stop has done well, but the command has not run.
            return std::max(status_as_a_shell_gives_it(*status), static_cast<int>(ExitCode::failure));
        }
        if (platform::now() >= tunnel.deadline()) {
            throw Error{"the tunnel did not come up within the time that --wait allows",
                        "its log says why, unless --verb is 0", ExitCode::unreachable};
        }
        const std::optional<ReceivedSignal> signal = signals.wait(tunnel.news_fd(), tunnel.deadline());
        if (signal && signal->number != SIGCHLD) return signal_status_base + signal->number;
        tunnel.read_news();
    }
    return std::nullopt;
}

int await_private_command(pid_t command, PrivateTunnel& tunnel, SignalQueue& signals) {
    for (bool tunnel_lives = true;;) {
        if (int status = 0; ::waitpid(command, &status, WNOHANG) == command) return status_as_a_shell_gives_it(status);
        if (tunnel_lives && tunnel.exit_status()) {
            tunnel_lives = false;
            log::warning("the tunnel has ended; the command goes on without a network");
        }
        const std::optional<ReceivedSignal> signal = signals.wait();
        if (signal && signal->number != SIGCHLD && !signal->went_to_whole_group) ::kill(command, signal->number);
    }
}

}  // namespace

int run_exec(const ExecOptions& options) {
    if (options.command.empty()) {
        throw ConfigError{"exec", "there is no command", "use: vpn exec work.ovpn -- COMMAND..."};
    }
    SignalQueue signals;
    const auto network = platform::NetworkNamespace::for_any_user();
    const platform::TemporaryFolder folder;
    // If the server pushes no DNS, the host's servers are asked, through the tunnel.
    const std::string resolv_conf = folder.file("resolv.conf");
    platform::create_file(resolv_conf, host_resolver_settings(), platform::public_file);

    PrivateTunnel tunnel{options.tunnel_arguments, network, folder.path()};
    if (const std::optional<int> failure = await_private_tunnel(tunnel, signals)) return *failure;
    tunnel.leave_terminal();
    if (!platform::names_remote_server(platform::read_file(resolv_conf))) {
        log::warning("the command has no DNS server; to give it one, add --dhcp-option DNS ADDRESS");
    }

    const pid_t command = platform::fork_child([&] {
        network.enter();
        platform::use_private_resolver(resolv_conf);
        ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);  // the one signal that we cannot pass on
        signals.restore();
        return platform::execute_in_place(options.command);
    });
    return await_private_command(command, tunnel, signals);
}

}  // namespace vpn::app
