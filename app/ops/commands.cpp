#include "app/ops/commands.hpp"

#include <unistd.h>

#include <algorithm>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/config/config.hpp"
#include "core/status/report.hpp"
#include "core/status/summary.hpp"
#include "platform/files.hpp"
#include "platform/host/leftovers.hpp"

namespace vpn::app {
namespace {

using Tunnels = std::vector<RunningTunnel>;

/// The text comes from a process that reads the network, and may be bound for root's terminal.
void print_tunnel_text(std::string_view text) {
    std::string safe;
    for (const std::string_view line : split(text, '\n')) safe += printable(line) + '\n';
    platform::write_all(STDOUT_FILENO, safe, "stdout");
}

Tunnels tunnels_called(Tunnels tunnels, const std::string& name) {
    std::erase_if(tunnels, [&](const RunningTunnel& tunnel) { return !name.empty() && !tunnel.is_called(name); });
    return tunnels;
}

/// Those that a command is to act on. It never guesses while a tunnel that does not answer may be the one.
Tunnels tunnels_meant(const FoundTunnels& found, const std::string& name) {
    Tunnels chosen = tunnels_called(found.running, name);
    if (chosen.empty() || name.empty()) found.require_all_answered();
    return chosen;
}

std::string_view hint_about_other_users() {
    return ::geteuid() == 0 ? "" : "use sudo to reach those that root started";
}

Error no_such_tunnel(const std::string& name, std::string_view kind = "tunnel") {
    if (name.empty()) return {fmt::format("no {} is running", kind), hint_about_other_users()};
    return {fmt::format("no {} named '{}' is running", kind, name),
            ::geteuid() == 0 ? "`vpn status` lists them" : hint_about_other_users()};
}

const RunningTunnel& only_tunnel(const Tunnels& tunnels, const std::string& name, std::string_view kind = "tunnel") {
    if (tunnels.empty()) throw no_such_tunnel(name, kind);
    if (tunnels.size() == 1) return tunnels.front();
    std::vector<std::string> choices;
    for (const RunningTunnel& tunnel : tunnels) choices.push_back(fmt::format("{} (pid {})", tunnel.name, tunnel.pid));
    throw Error{fmt::format("several {}s are running: {}", kind, join(choices, ", ")),
                "choose one by its name, device or pid", ExitCode::bad_config};
}

}  // namespace

std::vector<std::string> left_kill_switches(const Tunnels& running, const std::string& name) {
    std::vector<std::string> left = platform::engaged_kill_switches();
    std::erase_if(left, [&](const std::string& owner) {
        return (!name.empty() && !means_tunnel(name, owner)) ||
               std::ranges::find(running, owner, &RunningTunnel::name) != running.end();
    });
    return left;
}

std::string ask_running_tunnel(const RunningTunnel& tunnel, std::string_view request) {
    if (std::optional<std::string> answer = tunnel.ask(request)) return std::move(*answer);
    throw Error{fmt::format("the tunnel '{}' has just stopped", tunnel.name), "see its log"};
}

RunningTunnel tunnel_meant(const FoundTunnels& found, const std::string& name) {
    return only_tunnel(tunnels_meant(found, name), name);
}

void run_status(const std::string& tunnel, bool json) {
    const FoundTunnels found = find_tunnels();
    std::vector<StatusAnswer> parts;
    for (const RunningTunnel& each : tunnels_called(found.running, tunnel)) {
        if (auto answer = each.ask(json ? "json" : "summary"))
            parts.push_back({parse_number<int>(each.pid).value_or(0), std::move(*answer)});
    }
    if (parts.empty()) found.require_all_answered();
    const std::vector<std::string> left =
        found.unanswered ? std::vector<std::string>{} : left_kill_switches(found.running, tunnel);
    if (json) {
        print_tunnel_text(status_json(parts, left));
    } else {
        for (const StatusAnswer& part : parts) print_tunnel_text(part.text);
        for (const std::string& name : left) {
            print_tunnel_text(
                fmt::format("{0}: not running, and its kill switch is on; `vpn down {0}` lifts it", name));
        }
        if (parts.empty() && left.empty() && tunnel.empty()) print_tunnel_text(no_such_tunnel("").what());
    }
    if (tunnel.empty()) return found.require_all_answered();
    if (parts.empty()) throw no_such_tunnel(tunnel);
}

void run_down(const std::string& tunnel) {
    const FoundTunnels found = find_tunnels();
    const Tunnels chosen = tunnels_meant(found, tunnel);
    std::vector<std::string> to_lift = left_kill_switches(found.running, tunnel);
    if (!chosen.empty()) {
        const RunningTunnel& target = only_tunnel(chosen, tunnel);
        // No answer means that it has stopped by itself.
        static_cast<void>(target.ask("down"));
        // Its own switch is still on if it died while stopping. Those of other tunnels stay.
        to_lift = left_kill_switches(find_tunnels().running, target.name);
    }
    platform::repair_host();
    if (chosen.empty() && to_lift.empty()) throw no_such_tunnel(tunnel);
    for (const std::string& name : to_lift) {
        if (platform::lift_kill_switch(name)) print_tunnel_text(fmt::format("lifted the kill switch of {}", name));
    }
}

void run_kick(const std::string& client, const std::string& tunnel) {
    Tunnels servers = tunnels_meant(find_tunnels(), tunnel);
    std::erase_if(servers, [](const RunningTunnel& each) { return each.role != name_of(TunnelKind::server); });
    // Escaped as a status shows it, which also keeps the request to one line.
    print_tunnel_text(ask_running_tunnel(only_tunnel(servers, tunnel, "server"), "kick " + printable(client)));
}

void run_reload(const std::string& tunnel) {
    const RunningTunnel target = tunnel_meant(find_tunnels(), tunnel);
    ask_running_tunnel(target, "reload");
    print_tunnel_text(fmt::format("reloaded {}", target.name));
}

}  // namespace vpn::app
