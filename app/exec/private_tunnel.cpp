#include "app/exec/private_tunnel.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "app/ops/logging.hpp"
#include "app/tunnel/run_tunnel.hpp"
#include "core/config/config.hpp"
#include "platform/clock.hpp"
#include "platform/process/child.hpp"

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
    config.device.set_addresses = config.routing.set_routes = true;
    config.routing.kill_switch = false;  // the namespace is one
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
        return std::make_unique<platform::Host>(network, folder, source);
    };
    const auto adjust = [&](Config& config) {
        // The helpers read the configuration too, and have no channel.
        if (config.process.wait && ::getpid() == self)
            send_tunnel_news(news, TunnelNews::time_limit, *config.process.wait);
        confine_config(config);
    };
    return run_tunnel(arguments, {start_host, adjust, [&] { send_tunnel_news(news, TunnelNews::connected); }});
}

}  // namespace

PrivateTunnel::PrivateTunnel(const std::vector<std::string>& arguments, const platform::NetworkNamespace& network,
                             const std::string& folder)
    : process_{platform::fork_child([&] {
          news_.first.close();
          return run_confined_tunnel(arguments, network, folder, news_.second);
      })} {
    news_.second.close();
}

PrivateTunnel::~PrivateTunnel() {
    news_.first.close();
    if (exit_status()) return;
    ::kill(process_, SIGTERM);
    ::kill(process_, SIGCONT);
    platform::reap(process_);
}

void PrivateTunnel::read_news() {
    pollfd waiting{news_fd(), POLLIN, 0};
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

std::optional<int> PrivateTunnel::exit_status() {
    if (int status = 0; !exit_status_ && ::waitpid(process_, &status, WNOHANG) == process_) exit_status_ = status;
    return exit_status_;
}

void PrivateTunnel::leave_terminal() const {
    ::setpgid(process_, process_);
}

}  // namespace vpn::app
