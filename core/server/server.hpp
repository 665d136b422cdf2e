#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "core/server/gate.hpp"
#include "core/server/remote_client.hpp"

namespace vpn {

/// A TLS server's control plane, for many clients or for one point-to-point peer: it finds the client that each
/// packet, notice, answer or deadline concerns, without ever visiting the others.
///   Gate (no state until a cookie returns) -> WaitingRoom (bounded handshakes) -> RemoteClient -> a seat
/// It judges nobody by itself: it asks its owner (events.hpp), and only that client waits for the answer.
/// After every call, drain poll_client_event() as well as poll_event().
class Server final : public Peering {
public:
    /// The switchboard and the transmitter must outlive the server.
    Server(std::shared_ptr<const Config> config, std::shared_ptr<const Keys> keys, Switchboard& switchboard,
           Transmitter& transmitter, UnixTime unix_time_at_boot);

    void handle_accepted(const Path& path, Instant now) override;
    void handle_dialled(const Path& path, std::size_t entry, Instant now) override;
    void handle_link_down(LinkId link, Instant now) override;
    void handle_packet(const Path& path, Bytes packet, Instant now) override;
    void handle_notice(const Notice& notice, Instant now) override;
    void handle_timeout(Instant now) override;
    void handle_signed(ClientId id, Instant now) override;

    // Answers to the questions of events.hpp. One that comes late, or twice, is passed over.
    void answer_key(ClientId id, const std::optional<Refusal>& refusal, Instant now);
    void answer_pending(ClientId id, const PendingLogin& pending, Instant now);
    void answer_identity(ClientId id, const std::optional<Refusal>& refusal, Instant now);
    void answer_settings(ClientId id, ClientSettings settings, Instant now);
    void answer_connect(ClientId id, ClientSettings settings, Instant now);
    void answer_routes(ClientId id, const std::vector<Network>& approved, Instant now);
    /// Before answer_identity(), if directives come with the verdict. No token then starts a session without them.
    void note_login_directives(ClientId id, Instant now);
    /// In place of any answer.
    void refuse(ClientId id, const Refusal& refusal, Instant now);

    /// For clients that connect from now on; addresses stay as they are. Those connected keep the server
    /// certificate that they know, since OpenVPN refuses a new one in mid-session.
    void reconfigure(std::shared_ptr<const Config> config, std::shared_ptr<const Keys> keys);
    /// Changes a running client's networks, and its pushed options if it can take an update.
    void update_settings(const std::map<ClientId, ClientSettings>& all, Instant now);
    /// Where we answer DNS queries now. Running clients' pushes and access rules follow with update_settings().
    void offer_name_server(const std::optional<IpAddress>& address) { state_.name_server = address; }
    /// Not a question of events.hpp, since the answer decides how the login in hand is read.
    void find_totp_with(FindTotp find) { state_.find_totp = std::move(find); }
    /// The wall clock may have been set. Tokens go by it, since other servers and later runs must agree on their age.
    void follow_wall_clock(UnixTime unix_time_at_boot);
    /// Call it when the revocation lists have changed, and after reconfigure().
    void drop_revoked(Instant now);
    void kick(ClientId id, Instant now, bool halt = false);
    void disconnect(Instant now) override;

    std::optional<server::Event> poll_client_event();
    /// Only a point-to-point server is ever Connected, or Ended.
    std::optional<peering::Event> poll_event() override;
    [[nodiscard]] Instant next_timeout() const override;
    [[nodiscard]] const Peer* peer() const override;

    /// Those that carry traffic, oldest first.
    void for_each_client(const std::function<void(const ClientInfo&, const Peer&)>& visit) const;
    /// The id, name and address of each that has said who it is, and is not in yet.
    [[nodiscard]] std::vector<ClientReport> newcomers() const;
    [[nodiscard]] std::size_t client_count() const { return by_peer_.size(); }
    [[nodiscard]] const FailedLogins& failed_logins() const { return state_.failed_logins; }
    /// Also one that is still being admitted.
    [[nodiscard]] bool has_client(ClientId id) const;
    /// Handshakes and farewells too.
    [[nodiscard]] std::size_t session_count() const { return clients_.size(); }
    /// A late verdict for a client from before a restart must not find another under its id.
    ClientId& next_id() { return next_id_; }
    Addressing& addressing() { return state_.addressing; }
    [[nodiscard]] const Directory& directory() const { return state_.directory; }

private:
    struct SessionKey {
        LinkId link;
        Endpoint remote;
        SessionId session;  ///< the client's; zeros while our invitation is unanswered
        friend auto operator<=>(const SessionKey&, const SessionKey&) = default;
    };
    /// A client, with what it is filed under.
    struct Entry {
        std::unique_ptr<RemoteClient> client;
        std::optional<SessionKey> key;
        std::optional<std::string> seat;
        PeerHandle peer = 0;
        Instant deadline = never;
        std::string asked_name;  ///< what it claims, before any number is added
        Instant claiming_since = never;
        Instant probe_at{};  ///< of its namesakes, while it waits for its seat
        Instant seated_at{};
    };

    /// Applies an action to a client, if it is still there, then lets it act and files it anew.
    template <typename Action>
    void with_client(ClientId id, Instant now, Action action);
    void settle(ClientId id, Entry& entry, Instant now);
    void refile(ClientId id, Entry& entry);
    void forget(ClientId id);

    void meet_stranger(const Path& path, Bytes packet, Instant now);
    ClientId add_client(Gate::Pass pass, Instant now);
    void seat(ClientId id, Entry& entry, Instant now);
    /// The name that a client of a shared key goes by, which may be empty. Nothing while it has to wait.
    std::optional<std::string> settle_claim(Entry& entry, Instant now);
    void displace(ClientId former, const ClientInfo& successor, Instant now);
    void recall_fixed_addresses(ClientId id, const ClientSettings& settings, Instant now);
    [[nodiscard]] std::vector<ClientId> sessions_on(LinkId link, const std::optional<Endpoint>& remote) const;
    /// Whether single-session keeps newcomers out.
    [[nodiscard]] bool is_occupied() const;
    [[nodiscard]] std::vector<ClientId> all_clients() const;
    void close_silent_link(LinkId link);

    ServerState state_;
    Gate gate_;
    std::optional<Throttle> new_sessions_;
    std::optional<Path> dialled_;
    bool dialled_has_worked_ = false;
    bool dialled_in_use_ = false;        ///< else we can only wait for the peer to open a session there
    crypto::KeyBlock own_token_secret_;  ///< for want of a configured one; it outlasts reloads, as tokens must
    bool stopping_ = false;

    ClientId next_id_ = 0;
    std::map<ClientId, Entry> clients_;
    std::map<SessionKey, ClientId> by_session_;
    std::unordered_map<PeerHandle, ClientId> by_peer_;
    std::map<std::string, ClientId> seats_;  ///< of authenticated clients; a newcomer displaces whoever has its seat
    std::set<std::pair<Instant, ClientId>> deadlines_;
    WaitingRoom handshakes_;
    WaitingRoom verdicts_;      ///< those that have got through TLS, and wait to be judged
    WaitingRoom silent_links_;  ///< TCP connections that have yet to send a good first packet
};

}  // namespace vpn
