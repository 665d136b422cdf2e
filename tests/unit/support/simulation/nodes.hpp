#pragma once

#include <functional>
#include <optional>

#include "core/client/connection.hpp"
#include "core/server/server.hpp"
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

/// A server that says yes to every question, unless `intercept` takes it.
class ServerNode final : public Node, public EventLog<server::Event> {
public:
    ServerNode(Internet& internet, Profile its_profile, const Endpoint& at = server_endpoint);

    /// Call it after using `server` directly.
    void settle();
    void handle_timeout() override;
    [[nodiscard]] Instant next_timeout() const override { return server.next_timeout(); }

    Server server;
    /// Returns true to keep a question from being answered.
    std::function<bool(const server::Event&)> intercept;
    /// The text of each name's client-config-dir file.
    std::map<std::string, std::string> client_files;

private:
    void handle_packet(const Path& path, Bytes packet) override;
    void handle_notice(const Notice& notice) override;
    [[nodiscard]] ClientSettings settings_for(const ClientInfo& client);
    void dial();
};

/// A client, or a static-key peer, that dials at once and again after a stall or a restart.
class ClientNode final : public Node, public EventLog<connection::Event> {
public:
    /// Client number `host` is at 198.51.x.y.
    ClientNode(Internet& internet, Profile its_profile, int host = 1);
    ClientNode(Internet& internet, Profile its_profile, const Endpoint& at);

    void dial();
    void settle();
    void handle_timeout() override;
    [[nodiscard]] Instant next_timeout() const override;

    [[nodiscard]] bool connected() const { return connected_; }
    [[nodiscard]] IpAddress address() const { return last<connection::Connected>().config->device.ipv4->local.address; }

    std::unique_ptr<Connection> connection;

private:
    void handle_packet(const Path& path, Bytes packet) override;
    void handle_notice(const Notice& notice) override;

    bool connected_ = false;
    Instant dial_at_ = never;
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
