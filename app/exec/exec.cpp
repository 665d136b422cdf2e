#include "app/exec/exec.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>

#include "app/ops/logging.hpp"
#include "app/plugins/plugin.hpp"
#include "app/tunnel/run_tunnel.hpp"
#include "core/base/log.hpp"
#include "core/config/config.hpp"
#include "core/peering/peer_info.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"
#include "platform/host/dns.hpp"
#include "platform/host/resolv_conf.hpp"
#include "platform/net/namespaces.hpp"
#include "platform/process/child.hpp"
#include "platform/process/pipe.hpp"

namespace vpn::app {
namespace {

/// Followed by a number of seconds.
enum class TunnelNews : std::uint8_t { time_limit, connected };

void send_tunnel_news(platform::Pipe& channel, TunnelNews news, Seconds seconds = {}) {
    platform::Message message;
    Writer{message.bytes}.u8(static_cast<std::uint8_t>(news)).u32(static_cast<std::uint32_t>(seconds.count()));
    channel.send(message);
}

/// Takes out all that would touch the host, or leave the namespace unconfigured.
void confine_config(Config& config) {
    if (config.device.type == DeviceType::null) {
        throw ConfigError{"exec", "'dev null' carries no traffic", "use 'dev tun'"};
    }
    if (config.routing.nat) throw ConfigError{"exec", "--nat would change the host", "leave it out"};
    ScriptsConfig& scripts = config.scripts;
    if (scripts.has(Hook::dns_up)) config.dns.apply = DnsConfig::Apply::always;
    std::erase_if(scripts.commands, [&](const auto& entry) {
        if (!has_trait(entry.first, HookTraits::of_device)) return false;
        config.notes.push_back(entry.second.where + ": not run by 'vpn exec', which leaves the host alone");
        return true;
    });
    for (PluginConfig& plugin : scripts.plugins) {
        config.notes.push_back(plugin.where + ": not told of the device by 'vpn exec', which leaves the host alone");
        for (const HookTraits& row : hooks) {
            if (has_trait(row.hook, HookTraits::of_device)) plugin.hooks &= ~bit_of(row.hook);
        }
    }
    config.device.set_addresses = config.routing.set_routes = true;
    config.routing.kill_switch = false;  // the namespace is one
    config.routing.table = 0;            // and has no rules
    if (config.dns.effective().servers.empty()) config.tls.peer_info.emplace_back(wants_dns_variable, "1");
    config.process.daemon = false;
    config.process.wait.reset();
}

int run_confined_tunnel(const std::vector<std::string>& arguments, const platform::NetworkNamespace& network,
                        const std::string& folder, platform::Pipe& news) {
    platform::reset_signals();
    ::prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0);
    ::unsetenv("NOTIFY_SOCKET");  // it is meant for the command
    reserve_stdout();

    const pid_t self = ::getpid();
    const auto start_host = [&](const platform::PolicySource& source) {
        return std::make_unique<platform::Host>(network, folder, source, serve_plugin);
    };
    const auto adjust = [&](Config& config) {
        // The helpers read the configuration too, and have no channel.
        if (config.process.wait && ::getpid() == self)
            send_tunnel_news(news, TunnelNews::time_limit, *config.process.wait);
        confine_config(config);
    };
    return run_tunnel(arguments, {start_host, adjust, [&] { send_tunnel_news(news, TunnelNews::connected); }});
}

constexpr int signal_status_base = 128;

int status_as_a_shell_gives_it(int status) {
    return WIFSIGNALED(status) ? signal_status_base + WTERMSIG(status) : WEXITSTATUS(status);
}

struct ReceivedSignal {
    int number = 0;
    bool went_to_whole_group = false;  ///< typed at the terminal, so the command has had it too
};

/// Takes SIGCHLD and the signals that are meant for the command one by one, instead of being interrupted by them.
class SignalQueue {
public:
    SignalQueue() {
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

    /// Nothing if a child ends, `other_fd` becomes readable or the deadline passes first.
    std::optional<ReceivedSignal> wait(int other_fd = -1, Instant deadline = never) {
        std::array<pollfd, 2> watched{{{signals_.get(), POLLIN, 0}, {other_fd, POLLIN, 0}}};
        ::poll(watched.data(), watched.size(), platform::poll_timeout(deadline));
        signalfd_siginfo signal{};
        if (::read(signals_.get(), &signal, sizeof signal) != sizeof signal || signal.ssi_signo == SIGCHLD) return {};
        const auto number = static_cast<int>(signal.ssi_signo);
        // A hang-up comes from the kernel too, but may reach only the session's leader.
        return ReceivedSignal{number, signal.ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT)};
    }

    /// In a child: lets the signals through again.
    void restore() const { ::sigprocmask(SIG_SETMASK, &usual_mask_, nullptr); }

private:
    sigset_t usual_mask_{};
    platform::Fd signals_;
};

/// An ordinary tunnel in a child process, whose sockets are the host's but whose device is in `network`.
/// It is stopped, and waited for, when this is destroyed.
class PrivateTunnel {
public:
    PrivateTunnel(const std::vector<std::string>& arguments, const platform::NetworkNamespace& network,
                  const std::string& folder)
        : process_{platform::fork_child([&] {
              news_.first.close();
              return run_confined_tunnel(arguments, network, folder, news_.second);
          })} {
        news_.second.close();
    }
    ~PrivateTunnel() {
        news_.first.close();
        if (exit_status()) return;
        ::kill(process_, SIGTERM);
        ::kill(process_, SIGCONT);
        platform::reap(process_);
    }

    /// Nothing once the tunnel is up; otherwise the status to exit with.
    std::optional<int> await_connection(SignalQueue& signals) {
        while (!connected_) {
            if (const std::optional<int> status = exit_status()) {
                // A tunnel that was told to stop has done well, but the command has not run.
                return std::max(status_as_a_shell_gives_it(*status), static_cast<int>(ExitCode::failure));
            }
            if (platform::now() >= deadline_) {
                throw Error{"the tunnel did not come up within the time that --wait allows",
                            "its log says why, unless --verb is 0", ExitCode::unreachable};
            }
            if (const auto signal = signals.wait(news_.first.fd(), deadline_))
                return signal_status_base + signal->number;
            read_news();
        }
        // It has no more passwords to ask for, so Ctrl-C and Ctrl-Z are now the command's alone.
        ::setpgid(process_, process_);
        return std::nullopt;
    }

    /// As waitpid gives it; nothing while the tunnel runs.
    std::optional<int> exit_status() {
        if (int status = 0; !exit_status_ && ::waitpid(process_, &status, WNOHANG) == process_) exit_status_ = status;
        return exit_status_;
    }

private:
    void read_news() {
        pollfd waiting{news_.first.fd(), POLLIN, 0};
        if (::poll(&waiting, 1, 0) <= 0) return;
        const std::optional<platform::Message> message = news_.first.receive();
        if (!message) return news_.first.close();
        Reader reader{message->bytes};
        if (static_cast<TunnelNews>(reader.u8()) == TunnelNews::connected) {
            connected_ = true;
            news_.first.close();
        } else if (deadline_ == never) {
            deadline_ = deadline_after(platform::now(), Seconds{reader.u32()});
        }
    }

    std::pair<platform::Pipe, platform::Pipe> news_ = platform::Pipe::make_pair();
    pid_t process_ = 0;
    bool connected_ = false;
    Instant deadline_ = never;  ///< when --wait runs out
    std::optional<int> exit_status_;
};

int await_private_command(pid_t command, PrivateTunnel& tunnel, SignalQueue& signals) {
    for (bool tunnel_lives = true;;) {
        if (int status = 0; ::waitpid(command, &status, WNOHANG) == command) return status_as_a_shell_gives_it(status);
        if (tunnel_lives && tunnel.exit_status()) {
            tunnel_lives = false;
            log::warning("the tunnel has ended; the command goes on without a network");
        }
        const std::optional<ReceivedSignal> signal = signals.wait();
        if (signal && !signal->went_to_whole_group) ::kill(command, signal->number);
    }
}

}  // namespace

int run_exec(const std::vector<std::string>& tunnel_arguments, const std::vector<std::string>& words) {
    if (words.empty()) {
        throw ConfigError{"exec", "there is no command", "use: vpn exec work.ovpn -- COMMAND..."};
    }
    SignalQueue signals;
    const auto network = platform::NetworkNamespace::for_any_user();
    const platform::TemporaryFolder folder;
    // If the server pushes no DNS, the host's servers are asked, through the tunnel.
    const std::string resolv_conf = folder.file("resolv.conf");
    platform::create_file(resolv_conf, platform::host_resolver_settings(), platform::public_file);

    PrivateTunnel tunnel{tunnel_arguments, network, folder.path()};
    if (const std::optional<int> failure = tunnel.await_connection(signals)) return *failure;
    if (!platform::names_remote_server(platform::read_file(resolv_conf))) {
        log::warning("the command has no DNS server; to give it one, add --dhcp-option DNS ADDRESS");
    }

    const pid_t command = platform::fork_child([&] {
        network.enter();
        platform::use_private_resolver(resolv_conf);
        ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);  // the one signal that we cannot pass on
        signals.restore();
        return platform::execute_in_place(words);
    });
    return await_private_command(command, tunnel, signals);
}

}  // namespace vpn::app
