#pragma once

#include <functional>
#include <optional>
#include <set>

#include "core/server/server.hpp"
#include "core/tunnel/tunnel.hpp"
#include "tests/unit/support/simulation/network.hpp"

namespace vpn::test {

inline constexpr UnixTime simulated_boot_time = 1'800'000'000;

/// Keeps every event, for a test to look through.
template <typename Event>
class EventLog {
public:
    template <typename Kind>
    [[nodiscard]] std::size_t count() const {
        return std::count_if(events.begin(), events.end(),
                             [](const Event& e) { return std::holds_alternative<Kind>(e); });
    }
    /// Throws if there is none.
    template <typename Kind>
    [[nodiscard]] Kind last() const {
        for (auto event = events.rbegin(); event != events.rend(); ++event) {
            if (const auto* found = std::get_if<Kind>(&*event)) return *found;
        }
        throw std::out_of_range{"no such event"};
    }

    std::vector<Event> events;
};

/// What a Tunnel finds on its machine. A test may change it at any time.
struct Circumstances {
    std::map<std::string, std::string> files;
    std::map<std::string, std::vector<IpAddress>> names;
    Duration dns_delay = 5ms;
    std::map<std::string, std::vector<IpAddress>> names_around;  ///< what a lookup around the tunnel finds
    bool has_dns_server = false;                                 ///< which takes port 53 on every address
    IpAddress gateway = ip("192.168.1.1");                       ///< asking for an unspecified one fails
    std::string host_name;
    Machine::Asker asker = Machine::Asker::nobody;
    UnixTime boot_time = simulated_boot_time;
    /// How long a script takes, and what comes of it. Without this it succeeds at once.
    std::function<std::pair<Duration, ScriptResult>(const Script&)> script;
    std::vector<HookSet> plugin_hooks;  ///< their calls go to `script` too
    /// Whether the host refuses this change.
    std::function<bool(const effect::HostChange&)> refuses;
};

/// What a Tunnel has done to its machine.
struct HostState {
    bool has_device = false;
    bool has_kill_switch = false;
    std::vector<InterfaceAddress> addresses;
    Routes routes;
    std::set<Endpoint> spared_servers;
    bool holds_routes = false;  ///< those of a device that has gone
    DnsSettings dns;
    std::vector<Network> nat;
    std::optional<IpAddress> name_server;  ///< where it has port 53
    std::vector<Script> parting_scripts;
};

/// Drives the Tunnel that ships. It has one UDP port, leaves TCP connections to the test, and decides nothing.
class TunnelNode : public Node, Machine {
public:
    TunnelNode(Internet& internet, Profile its_profile, const Endpoint& at, Circumstances found = {});

    void feed(const Input& input);
    /// Call it after using a Server directly.
    void settle() { feed(input::Timeout{}); }
    /// As `vpn reload`, once the files say `flags`. Returns what it complains of.
    std::string reload(const std::string& flags);

    void handle_port_closed() override;
    void handle_timeout() override;
    [[nodiscard]] Instant next_timeout() const override;

    [[nodiscard]] TunnelReport report() const { return tunnel->report(true, now()); }
    [[nodiscard]] bool connected() const { return report().state == TunnelState::connected; }
    /// Nothing while it runs.
    [[nodiscard]] std::optional<ExitCode> exit_code() const;
    /// Those that have been started.
    [[nodiscard]] std::vector<Script> runs_of(Hook hook) const;

    using Machine::front_end;
    Circumstances circumstances;
    HostState host;
    std::optional<std::string> flags_on_disk;  ///< for the next Reread, if they have changed
    std::string story;  ///< a word for each script, and each time the device or its routes come or go
    EventLog<Effect> effects;
    EventLog<peering::Event> peering_events;
    EventLog<server::Event> client_events;
    /// Returns true to keep a server's question from being answered.
    std::function<bool(const server::Event&)> intercept;
    std::unique_ptr<Tunnel> tunnel;

private:
    void start(std::shared_ptr<const Config> config, Memory memory);
    void carry_out(const Effect& effect);
    void change(const effect::HostChange& change);
    void handle_packet(const Path& path, Bytes packet) override;
    void handle_notice(const Notice& notice) override { feed(notice); }

    std::optional<File> read(const std::string& path, const std::optional<FileStamp>& unless) override;
    std::string read_unprivileged(const std::string& path) override { return circumstances.files.at(path); }
    std::vector<std::string> list(const std::string& /*folder*/) override { return {}; }
    std::optional<IpAddress> default_gateway(Family family) override;
    std::optional<IpAddress> source_for(const Endpoint& /*remote*/) override { return endpoint.address; }
    std::uint32_t interface_index(const std::string& /*name*/) override { return 0; }
    [[nodiscard]] Asker asker() const override { return circumstances.asker; }
    [[nodiscard]] UnixTime unix_time(Instant at) const override { return unix_time_at(at, circumstances.boot_time); }
    [[nodiscard]] std::string local_time(UnixTime time) const override { return std::to_string(time); }

    std::multimap<Instant, Input> coming_;
    bool has_socket_ = false;
    bool is_carrying_out_ = false;
};

class ServerNode final : public TunnelNode {
public:
    ServerNode(Internet& internet, Profile its_profile, Circumstances found = {})
        : TunnelNode{internet, std::move(its_profile), server_endpoint, std::move(found)} {}

    [[nodiscard]] Server& server() const { return *tunnel->server(); }
    template <typename Kind>
    [[nodiscard]] std::size_t count() const {
        return client_events.count<Kind>();
    }
    template <typename Kind>
    [[nodiscard]] Kind last() const {
        return client_events.last<Kind>();
    }
};

/// A client, or a static-key peer.
class ClientNode final : public TunnelNode {
public:
    using TunnelNode::TunnelNode;
    /// Client number `number` is at 198.51.x.y.
    ClientNode(Internet& internet, Profile its_profile, int number = 1, Circumstances found = {})
        : TunnelNode{internet, std::move(its_profile), {ip("198.51.0.0").plus(number), 1194}, std::move(found)} {}

    [[nodiscard]] IpAddress address() const { return last<peering::Connected>().config->device.ipv4->local.address; }
    template <typename Kind>
    [[nodiscard]] std::size_t count() const {
        return peering_events.count<Kind>();
    }
    template <typename Kind>
    [[nodiscard]] Kind last() const {
        return peering_events.last<Kind>();
    }
};

/// A peer that has the keys and does as the test says, in either role. Whatever it is not told, it does not do.
class ScriptedNode final : public Node, public EventLog<session::Event> {
public:
    ScriptedNode(Internet& internet, Profile its_profile, const Endpoint& at);

    /// As a client, gets as far as TLS. As a server, waits for a client to.
    bool shake_hands();
    /// Sends a key message like a real client's or server's.
    void introduce(const Login& login = {});
    void say(std::string_view text);
    /// Starts to send data under the newest key, as the terms describe.
    void use_key(const Terms& terms);
    void settle();
    void handle_timeout() override;
    [[nodiscard]] Instant next_timeout() const override { return session ? session->next_timeout() : never; }

    /// All the texts that it has received, a line each.
    [[nodiscard]] std::string texts() const;

    std::optional<Session> session;

private:
    void handle_packet(const Path& path, Bytes packet) override;
    void handle_notice(const Notice& /*notice*/) override {}
    void start_session(const Endpoint& remote);

    Internet& network_;
};

/// Sends one inner packet each way, and says whether both arrived.
bool exchange_packets(Internet& internet, ClientNode& client, Node& server);

}  // namespace vpn::test
